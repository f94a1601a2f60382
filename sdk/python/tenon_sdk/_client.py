"""The client, with the jobs that take several requests."""

import contextlib
import io
import os
import time
import zipfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, Unpack

from ._errors import BrokenStreamError, NoAnswerError, ReleaseError, TenonError
from ._execution import gather, may_take_long
from ._operations import Operations
from ._transport import CallOptions
from ._tree import LocalFile, in_batches, read_tree, select
from .types import (
    AdminKeyRequest,
    Execution,
    ExecutionResult,
    KeyRequest,
    LogLine,
    NewKey,
    OneOffExecution,
    Release,
    ReleaseEvent,
    ReleaseRequest,
    Selection,
    SelectionRequest,
)

T = TypeVar("T")

RECONNECT_SECONDS = 1
# How often code is sent to a server that keeps forgetting it.
MAX_SUBMISSIONS = 3


@dataclass(frozen=True)
class Uploading:
    """The server lacks `files` files of `bytes` bytes, and has been sent `sent_bytes`."""

    files: int
    bytes: int
    sent_bytes: int


@dataclass(frozen=True)
class ReleaseChanged:
    """The release has been accepted, or has changed."""

    release: Release


@dataclass(frozen=True)
class BuildOutput:
    """The build has printed more."""

    text: str


Progress = Uploading | ReleaseChanged | BuildOutput


class Tenon(Operations):
    """A client of Tenon's API."""

    def deploy(
        self,
        tenant: str,
        name: str,
        directory: str | os.PathLike[str],
        settings: ReleaseRequest | None = None,
        *,
        on_progress: Callable[[Progress], object] = lambda _: None,
        on_selection: Callable[[Selection], object] = lambda _: None,
    ) -> Release:
        """Releases the code in a directory, and returns once it is live.

        Only files that the tenant has not uploaded before are sent.
        on_selection is told what is left out, and which tokens are not sent.
        Raises ReleaseError if the release fails or is cancelled.
        """
        request = settings.copy() if settings else ReleaseRequest()
        told = SelectionRequest(
            directories={},
            dir=request.get("dir", ""),
            command=request.get("command") or "",
            entrypoint=request.get("entrypoint", ""),
            static=request.get("static", ""),
        )
        selection = select(
            Path(directory), told, lambda told: self.select_files(tenant, name, told)
        )
        on_selection(selection)
        tree = read_tree(Path(directory), selection)
        request["manifest"] = tree.manifest
        accepted = self._submit(tenant, name, tree.files, request, on_progress)
        return self.wait_for_release(tenant, accepted, on_progress=on_progress)

    def wait_for_release(
        self,
        tenant: str,
        accepted: Release,
        *,
        on_progress: Callable[[Progress], object] = lambda _: None,
    ) -> Release:
        """Follows a release, through broken connections, and returns once it is live.

        Raises ReleaseError if it fails or is cancelled.
        """

        def open_stream() -> Iterator[ReleaseEvent]:
            return self.follow_release(tenant, accepted["function"], accepted["id"])

        release = accepted
        with contextlib.closing(_reconnecting(open_stream)) as events:
            for event in events:
                if "log" in event:
                    on_progress(BuildOutput(event["log"]))
                if "release" in event:
                    release = event["release"]
                    on_progress(ReleaseChanged(release))
                if release["state"] in ("live", "failed", "cancelled"):
                    break
        if release["state"] != "live":
            raise ReleaseError(release)
        return release

    def follow_logs(
        self, tenant: str, name: str, **query: Any
    ) -> Generator[LogLine, None, None]:
        """Gives a function's log, and then each new line until the caller stops.

        It takes the filters of get_logs. After a broken connection it goes on where it was.
        """

        def open_stream() -> Iterator[LogLine]:
            return self.get_logs(tenant, name, follow=True, **query)

        for line in _reconnecting(open_stream):
            query.update(since=line["time"], tail=None)
            yield line

    def exec(
        self, tenant: str, body: OneOffExecution, **options: Unpack[CallOptions]
    ) -> ExecutionResult:
        """Runs code once, in an instance of its own."""
        if may_take_long(body):
            return gather(self.stream_exec(tenant, body, **options))
        return super().exec(tenant, body, **options)

    def exec_in_sandbox(
        self, tenant: str, id: str, body: Execution, **options: Unpack[CallOptions]
    ) -> ExecutionResult:
        """Runs code in a sandbox."""
        if may_take_long(body):
            return gather(self.stream_exec_in_sandbox(tenant, id, body, **options))
        return super().exec_in_sandbox(tenant, id, body, **options)

    def create_key(
        self, tenant: str, body: KeyRequest, **options: Unpack[CallOptions]
    ) -> NewKey:
        return _with_token(super().create_key(tenant, body, **options))

    def create_admin_key(
        self, body: AdminKeyRequest, **options: Unpack[CallOptions]
    ) -> NewKey:
        return _with_token(super().create_admin_key(body, **options))

    def _submit(
        self,
        tenant: str,
        name: str,
        files: list[LocalFile],
        request: ReleaseRequest,
        on_progress: Callable[[Progress], object],
    ) -> Release:
        """Has a release accepted. A server that has restarted gets the files again."""
        attempt = 1
        while True:
            self._upload_missing(tenant, files, on_progress)
            try:
                return self.create_release(tenant, name, request)
            except TenonError as error:
                if error.code != "missing_files" or attempt == MAX_SUBMISSIONS:
                    raise
            attempt += 1

    def _upload_missing(
        self,
        tenant: str,
        files: list[LocalFile],
        on_progress: Callable[[Progress], object],
    ) -> None:
        by_hash = {file.sha256: file for file in files}
        lacking = self.find_missing_files(tenant, {"sha256": list(by_hash)})
        missing = [by_hash[sha256] for sha256 in lacking["sha256"]]
        size = sum(file.size for file in missing)
        sent = 0
        on_progress(Uploading(len(missing), size, sent))
        for batch in in_batches(missing):
            self.upload_files(tenant, _zip(batch))
            sent += sum(file.size for file in batch)
            on_progress(Uploading(len(missing), size, sent))


def _with_token(key: NewKey) -> NewKey:
    """The answer to a repeated request has no token."""
    if not key.get("token"):
        raise NoAnswerError(
            f"the key {key['name']} was made, but the one answer with its token "
            "was lost; revoke it, and make it again"
        )
    return key


def _zip(files: list[LocalFile]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.writestr(file.sha256, file.read())
    return buffer.getvalue()


def _reconnecting(open_stream: Callable[[], Iterator[T]]) -> Generator[T, None, None]:
    """Opens a stream again whenever it ends or breaks off. Fails if it cannot be opened."""
    while True:
        with contextlib.suppress(BrokenStreamError):
            yield from open_stream()
        time.sleep(RECONNECT_SECONDS)
