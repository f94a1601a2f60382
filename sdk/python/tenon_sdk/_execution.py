"""Reads an exec that may take long from a stream, which is never silent for long.

A plain exec is silent until its code ends. At its timeout the client would hang up,
which ends the code.
"""

from collections.abc import Iterable

from ._errors import BrokenStreamError, TenonError
from .types import Execution, ExecutionEvent, ExecutionResult

LONGEST_PLAIN_SECONDS = 60


def may_take_long(execution: Execution) -> bool:
    return (execution.get("timeoutSeconds") or 0) > LONGEST_PLAIN_SECONDS


def gather(events: Iterable[ExecutionEvent]) -> ExecutionResult:
    """Returns what a plain exec would have answered."""
    stdout: list[str] = []
    stderr: list[str] = []
    for event in events:
        stdout.append(event.get("stdout", ""))
        stderr.append(event.get("stderr", ""))
        if "error" in event:
            raise TenonError(event["error"])
        if "result" in event:
            result = event["result"]
            result["stdout"] = "".join(stdout)
            result["stderr"] = "".join(stderr)
            return result
    raise BrokenStreamError("the answer ended before the code did")
