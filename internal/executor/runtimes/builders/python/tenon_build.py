"""Copies $SRC_PKG to $DEPLOY_PKG, and installs the project's dependencies at its top.

If the install can serve another version of the code, .tenon-install.json says which
paths it has read and written.
"""

import compileall
import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import tenon_pip
import tenon_uv
from tenon_project import succeeds

MANIFESTS = ["requirements.txt", "pyproject.toml"]
READS = [*MANIFESTS, "pylock.toml", "uv.lock", "uv.toml", "poetry.lock", "pdm.lock"]
# Installers name Python by its path, by way of the shell if that path is long.
SHEBANG = re.compile(rb"\A#!(/bin/sh\n'''exec' .*\n' '''|.*python[\d.]*\b.*)\n")


def make_relocatable(scripts: Path) -> None:
    """Have scripts run with the instance's Python, wherever the build's was."""
    for script in scripts.glob("*"):
        if script.is_file():
            content = script.read_bytes()
            script.write_bytes(SHEBANG.sub(b"#!/usr/bin/env python3\n", content))


def merge(installed: Path, deploy: Path) -> tuple[list[str], list[str]]:
    """Move what was installed beside the source, which wins where both have a name.

    Return the paths that were moved, and the scripts that were not.
    """
    names = sorted(os.listdir(installed))
    if "bin" in names and (deploy / "bin").is_dir():
        names += [f"bin/{name}" for name in sorted(os.listdir(installed / "bin"))]
    moved = [name for name in names if not os.path.lexists(deploy / name)]
    for name in moved:
        shutil.move(installed / name, deploy / name)
    return moved, [name for name in names if "/" in name and name not in moved]


def install(
    directory: Path, source: Path, deploy: Path, is_program: bool
) -> dict[str, object] | None:
    """Install the project in directory. Return the footprint, if there is one."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        installed = scratch / "installed"
        installed.mkdir()
        if tenon_uv.is_for(directory, source):
            plain = tenon_uv.install(directory, source, installed, scratch, is_program)
        else:
            plain = tenon_pip.install(directory, installed, scratch, is_program)
        make_relocatable(installed / "bin")
        moved, kept = merge(installed, deploy)
    if not plain:
        return None
    return {"reads": READS + kept, "readsNames": True, "writes": moved}


def compile_own(source: Path, deploy: Path) -> None:
    """Add the bytecode of the project's own modules. One that is wrong gets none."""
    with warnings.catch_warnings(action="ignore"):
        for module in source.rglob("*.py"):
            copy = deploy / module.relative_to(source)
            compileall.compile_file(copy, quiet=2, stripdir=str(deploy))


def prepare_django(deploy: Path, directory: Path) -> None:
    """Add the module that serves a Django project, and collect the static files."""
    module = Path(__file__).with_name("tenon_django.py")
    shutil.copyfile(module, deploy / module.name)
    command = [sys.executable, "-B", "-m", module.stem, "collect"]
    if not succeeds(command, directory, PYTHONPATH=str(deploy)):
        print(
            "Django's static files could not be collected, perhaps since a build has"
            f" none of the function's variables. `python3 -m {module.stem}` will"
            " collect them whenever it starts."
        )


def main() -> None:
    source = Path(os.environ["SRC_PKG"]).resolve()
    deploy = Path(os.environ["DEPLOY_PKG"]).resolve()
    wanted = os.environ.get("TENON_BUILD_DIR", "")
    is_program = os.environ.get("TENON_BUILD_STYLE") == "program"
    if not (source / wanted).is_dir():
        sys.exit(f"The build failed: the source has no directory {wanted} to build.")
    # This has bytecode checked by its source's hash. An instance's files have another
    # time than the build's, so each start would compile every module again.
    os.environ.setdefault("SOURCE_DATE_EPOCH", "315532800")

    shutil.copytree(source, deploy, symlinks=True, dirs_exist_ok=True)
    footprint = None
    for directory in (source / wanted, source):
        if any((directory / name).exists() for name in MANIFESTS):
            footprint = install(directory, source, deploy, is_program)
            break
    compile_own(source, deploy)
    if is_program and (source / wanted / "manage.py").exists():
        prepare_django(deploy, deploy / wanted)
    elif footprint and not wanted:
        (deploy / ".tenon-install.json").write_text(json.dumps(footprint), "utf-8")


if __name__ == "__main__":
    main()
