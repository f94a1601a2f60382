"""Finds and loads what an entry point names, and tells its style."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
from types import FunctionType, ModuleType

from tenon_app import SHOWN_AS, Handler

APP_NAMES = ("app", "application")
# A function main that uses one of these starts a server, and is no handler.
STARTERS = {"serve_forever", "run_forever", "run_simple", "run_app", "TCPSite"}


class EntryError(Exception):
    """The code cannot be served, for a reason that needs no traceback."""


def pose_as(path: str) -> None:
    """Make the command line a script's, since a server may read it, or run it again."""
    sys.argv = [path]
    sys.orig_argv = [sys.executable, path]


def import_file(path: str) -> ModuleType:
    """Import a file that may have no extension."""
    loader = importlib.machinery.SourceFileLoader("main", path)
    spec = importlib.machinery.ModuleSpec("main", loader, origin=path)
    spec.has_location = True
    pose_as(path)
    module = sys.modules["main"] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def import_from(directories: list[str], name: str) -> ModuleType:
    """Import a module of the package, whose own modules come before any other.

    directories are the working directory and, if that is another, the package's top.
    """
    directory = directories[0]
    files = sorted(os.listdir(directory))
    only = os.path.join(directory, files[0]) if len(files) == 1 else ""
    # A build of a single file loses the file's name.
    if os.path.isfile(only) and (name == "main" or "." not in files[0]):
        return import_file(only)
    sys.path[:0] = directories
    top = name.partition(".")[0]
    if importlib.machinery.PathFinder.find_spec(top, directories) is None:
        raise EntryError(
            f"The package has no {top}.py, only: {', '.join(files[:20])}."
            " Set the entry point to MODULE.FUNCTION."
        )
    if top == "src":
        sys.path.insert(1, os.path.join(directory, top))
    # The runtime may have imported a namesake, or another version of Flask.
    stale = {top}
    if {"flask", "werkzeug", "jinja2", "click"} & set(os.listdir(directories[-1])):
        stale |= {"flask", "werkzeug", "jinja2", "click"}
        stale |= {"markupsafe", "itsdangerous", "blinker"}
    for module in [each for each in sys.modules if each.partition(".")[0] in stale]:
        del sys.modules[module]
    pose_as(os.path.join(directory, *name.split(".")) + ".py")
    return importlib.import_module(name)


def parameters(value: object) -> list[str]:
    if isinstance(value, FunctionType) and not value.__code__.co_argcount:
        return []  # the usual handler, for which inspect is too slow to import
    try:
        return list(importlib.import_module("inspect").signature(value).parameters)
    except (TypeError, ValueError):
        return []


def is_asgi(value: object) -> bool:
    return parameters(value)[:3] == ["scope", "receive", "send"]


def is_app(value: object) -> bool:
    return parameters(value)[1:2] == ["start_response"] or is_asgi(value)


def is_app_of(module: ModuleType, value: object) -> bool:
    """Under an app's usual name, a callable may call its parameters what it likes."""
    named = any(vars(module).get(name) is value for name in APP_NAMES)
    return is_app(value) or (named and len(parameters(value)) in (2, 3))


def is_async(value: object) -> bool:
    """Look through decorators too."""
    inspect = importlib.import_module("inspect")
    return any(map(inspect.iscoroutinefunction, (value, inspect.unwrap(value))))


def is_workflow_of(module: ModuleType, value: object) -> bool:
    """A plain function that takes `step` counts, so that it is told what it lacks."""
    if value is None or vars(module).get("workflow") is not value:
        return False
    names = parameters(value)
    return len(names) == 2 and (names[1] == "step" or is_async(value))


def has_view(app: object, name: str) -> bool:
    """Tell whether an app of Flask or Starlette routes to a function of that name."""
    views = list(getattr(app, "view_functions", {}).values())
    routes = getattr(app, "routes", None)
    if isinstance(routes, list):
        views += [getattr(route, "endpoint", None) for route in routes]
    return any(getattr(view, "__name__", "") == name for view in views)


def starts_server(value: object) -> bool:
    calls = set(value.__code__.co_names) if isinstance(value, FunctionType) else set()
    runs_app = {"run", "serve"} & calls and {"uvicorn", "waitress", *APP_NAMES} & calls
    return bool(runs_app or STARTERS & calls)


def choose(module: ModuleType, name: str, style: str) -> Handler | None:
    """Find the handler. The name main also stands for the style's usual names."""
    found: Handler | None = getattr(module, name, None)
    if name != "main" or style == "fission":
        return found
    workflow: Handler | None = getattr(module, "workflow", None)
    if style == "workflow":
        return workflow or found
    is_lambda = style.startswith("lambda")
    usual = ("lambda_handler", "handler") if is_lambda else ("app", "application")
    others: list[Handler] = [getattr(module, n) for n in usual if hasattr(module, n)]
    if style:
        return [*others, found][0]
    apps = [other for other in others if is_app_of(module, other)]
    if apps and (found is None or starts_server(found) or has_view(apps[0], name)):
        return apps[0]
    if found is None and is_workflow_of(module, workflow):
        return workflow
    return None if starts_server(found) and script_mentions("__main__") else found


def script_mentions(*names: str) -> bool:
    """Tell whether the source of the module that is being loaded has one of these words."""
    path = sys.argv[0]
    if not os.path.isfile(path):
        path = os.path.join(path.removesuffix(".py"), "__init__.py")
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return not set(re.findall(r"\w+", file.read())).isdisjoint(names)
    except OSError:
        return True  # for all that is known


def split_entry(entry: str) -> tuple[str, str]:
    """Read "", "function", "module.function", "module:app", "dir/file.py" or "file.py:app"."""
    entry = entry.removeprefix("./").replace(":", ".")
    module, _, name = entry.rpartition(".")
    if name == "py" or (not module and "/" in name):
        module, name = entry, ""
    return module.removesuffix(".py").replace("/", "."), name or "main"


def import_code(code: str, name: str, style: str, working_dir: str) -> ModuleType:
    """Import a file, or the module of a directory that has this name."""
    if style == "fetch":
        raise EntryError(
            "The style fetch is for Node; choose server, lambda or fission."
        )
    code = os.path.realpath(code)
    if not os.path.isdir(code):
        if name:  # A lone file is stored without its name, which the entry point keeps.
            SHOWN_AS[code] = f"{name}.py"
        return import_file(code)
    SHOWN_AS[code + os.sep] = ""
    directories = [os.path.join(code, working_dir), code] if working_dir else [code]
    if style != "fission" or working_dir:
        os.chdir(directories[0])  # where an app looks for its files
    return import_from(directories, name or "main")


def find_handler(
    module: ModuleType, name: str, style: str
) -> tuple[str, Handler] | None:
    """Return the style and the handler, unless the module has none."""
    handler = choose(module, name, style)
    if handler is None or not callable(handler):
        return None
    if not style and is_workflow_of(module, handler):
        return "workflow", handler
    return style or ("server" if is_app_of(module, handler) else "fission"), handler


def no_handler(module: ModuleType, name: str, style: str) -> EntryError:
    if style == "program":
        return EntryError(
            "The module does not listen. Have it serve HTTP on $PORT, or give --style."
        )
    has = [k for k, v in vars(module).items() if callable(v) and k[0] != "_"]
    if style == "workflow" and name == "main":
        return EntryError("The code has no `async def workflow(input, step)`.")
    return EntryError(
        f'The code has no function "{name}", only: {", ".join(has[:20]) or "none"}.'
        " Define main(), or a WSGI or ASGI app named app, or listen on $PORT. For"
        " another name set the entry point to MODULE.FUNCTION, and for a handler from"
        " AWS Lambda add --style lambda."
    )
