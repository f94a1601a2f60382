"""Serves a workflow: a delivery runs its code, and any other POST starts a run.

docs/reference/workflows.md has the protocol.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import time
from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from urllib.parse import parse_qs, quote, urlsplit

from tenon_app import Handler
from tenon_http import App, Environ, StartResponse, answer, status_line
from tenon_load import EntryError, is_async
from tenon_main import MAX_THREADS, THREAD_NAME
from tenon_run import Run
from tenon_step import MAX_VALUE, Entry, Loop

MAX_DELIVERY = 64 << 20
# How long a report is repeated, in seconds. By then the run's lease has ended.
PATIENCE = 20


class ReportError(Exception):
    """A report has not been recorded. status is that of the delivery's reply."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Gateway:
    """A connection to TENON_URL for one call, since an instance that has one cannot sleep."""

    def __init__(self) -> None:
        url = urlsplit(os.environ["TENON_URL"])
        self.base = url.path
        self.connection = http.client.HTTPConnection(url.netloc, timeout=PATIENCE)

    def close(self) -> None:
        self.connection.close()

    def post(self, path: str, body: bytes) -> tuple[int, bytes]:
        self.connection.request("POST", self.base + path, body)
        reply = self.connection.getresponse()
        return reply.status, reply.read()

    def report(self, body: bytes) -> Entry:
        """Repeat it while Tenon cannot record it, so that no step is run again."""
        give_up, pause = time.monotonic() + PATIENCE, 0.01
        while True:
            try:
                status, text = self.post("/runs/report", body)
            except (OSError, http.client.HTTPException) as error:
                self.close()  # the next request connects anew
                status, text = 503, repr(error).encode()
            if status == 200:
                answered: Entry = json.loads(text)
                return answered
            may_pass = status in (404, 429) or status > 500
            if not may_pass or time.monotonic() > give_up:
                cause = f"a report got {status}: {text.decode(errors='replace')}"
                raise ReportError(503 if may_pass else 500, cause)
            time.sleep(pause)
            pause = min(2 * pause, 1)


def send(
    start: StartResponse, status: int, body: bytes, headers: dict[str, str]
) -> list[bytes]:
    start(status_line(status), [*headers.items(), ("Content-Length", str(len(body)))])
    return [body]


def deliver(
    workflow: Handler, threads: Executor, environ: Environ
) -> tuple[int, bytes]:
    async def execute() -> bytes | None:
        delivery = json.loads(environ["wsgi.input"].read(MAX_DELIVERY))
        return await Run(delivery, gateway.report, loop, threads).execute(workflow)

    with contextlib.closing(Gateway()) as gateway, contextlib.closing(Loop()) as loop:
        outcome = loop.run_until_complete(execute())
    return (200, outcome) if outcome else (204, b"")


def start_run(environ: Environ, start: StartResponse) -> Iterable[bytes]:
    if environ["REQUEST_METHOD"] != "POST":
        text = b"This is a workflow. POST its input as JSON to start a run.\n"
        return send(start, 405, text, {"Allow": "POST", "Content-Type": "text/plain"})
    body = environ["wsgi.input"].read(MAX_VALUE + 1)
    if len(body) > MAX_VALUE:
        return answer(start, 413, f"The body is larger than {MAX_VALUE} bytes.")
    asked = parse_qs(environ["QUERY_STRING"]).get("id", [""])[0]
    run_id = (
        asked
        or environ.get("HTTP_IDEMPOTENCY_KEY")
        or environ.get("HTTP_X_FISSION_MESSAGE_ID")
        or environ.get("HTTP_X_FISSION_INVOCATION_ID", "")
    )
    with contextlib.closing(Gateway()) as gateway:
        status, text = gateway.post(f"/runs?id={quote(run_id, safe='')}", body)
    kind = "application/json" if status < 400 else "application/problem+json"
    return send(start, status, text, {"Content-Type": kind})


def wrap(workflow: Handler) -> App:
    if not is_async(workflow):
        raise EntryError(
            "A workflow awaits its steps, so write `async def workflow(input, step)`."
        )
    threads = ThreadPoolExecutor(MAX_THREADS, THREAD_NAME)

    def app(environ: Environ, start: StartResponse) -> Iterable[bytes]:
        if "HTTP_X_FISSION_RUN" not in environ:
            return start_run(environ, start)
        try:
            status, body = deliver(workflow, threads, environ)
        except Exception as error:  # noqa: BLE001 - without the header, Tenon takes this for no workflow
            status = error.status if isinstance(error, ReportError) else 500
            body = repr(error).encode(errors="replace")
        return send(start, status, body, {"X-Fission-Run": "1"})

    return app
