"""A step of a workflow as its code sees it, and the event loop that the code runs on."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

Entry = dict[str, Any]  # a step, as the journal or a report has it
Work = Callable[..., Any]

MAX_VALUE = 1 << 20

# What is running: a workflow's own code (""), the step of this name, or neither.
WITHIN: contextvars.ContextVar[str | None] = contextvars.ContextVar(
    "within", default=None
)


class StepError(Exception):
    """A step has used its retries. This has only what the journal has."""

    name: str
    message: str
    step: str
    number: int


class StepTimeoutError(StepError, TimeoutError):
    pass


class Step(asyncio.Future[Any]):
    """A future that knows whether the code is waiting for it."""

    def __init__(self, described: Entry, changed: Callable[[], None]) -> None:
        super().__init__()
        self.described, self.changed = described, changed
        self.number: int = described["number"]
        self.name: str = described["name"]
        self.state = "new"  # then "running" or "waiting"
        self.awaiters = 0
        self.ever_awaited = False
        self.work: Work = lambda: None
        self.key = ""
        self.timeout_ms = 0

    def __hash__(self) -> int:
        return self.number  # so asyncio.wait's sets have the same order on replay

    def add_done_callback(self, fn: Work, /, *, context: Any = None) -> None:
        super().add_done_callback(fn, context=context or contextvars.copy_context())
        self.awaiters += 1
        self.ever_awaited = True
        self.changed()

    def remove_done_callback(self, fn: Work, /) -> int:
        removed = super().remove_done_callback(fn)
        self.awaiters -= removed
        return removed

    def is_awaited(self) -> bool:
        """One that is not takes no event, and does not keep its run from going on."""
        return self.awaiters > 0 and not self.done()

    def is_forgotten(self) -> bool:
        """Tell whether it is work that is not done, and that nothing has ever awaited."""
        return self.described["kind"] == "do" and not (self.ever_awaited or self.done())

    def end(self, entry: Entry) -> None:
        if self.cancelled():
            return
        if "error" not in entry:
            self.set_result(entry.get("result"))
            return
        name, message = entry["error"]["name"], entry["error"]["message"]
        error = (StepTimeoutError if name == "TimeoutError" else StepError)(message)
        error.name, error.message = name, message
        error.step, error.number = self.name, self.number
        self.set_exception(error)
        self.exception()  # or asyncio complains, if the code never awaits it


def step_error_in(error: BaseException) -> StepError | None:
    """Find the step's error that an error is, is raised from, or has in its group."""
    for each in (error, error.__cause__):
        if isinstance(each, StepError):
            return each
    is_group = type(error).__name__ == "ExceptionGroup"  # which needs Python 3.11
    members = getattr(error, "exceptions", ()) if is_group else ()
    return next(filter(None, map(step_error_in, members)), None)


async def result_of(step: Step) -> Any:
    return await step


async def race(*rivals: Awaitable[Any]) -> Any:
    """Return the first result. A step or a task that loses can be awaited again."""
    futures = [asyncio.ensure_future(rival) for rival in rivals]
    try:
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        return next(future for future in futures if future.done()).result()
    finally:
        for rival, future in zip(rivals, futures):
            if not isinstance(rival, (Step, asyncio.Task)):
                future.cancel()


class Loop(asyncio.SelectorEventLoop):
    """The event loop of one delivery."""

    scheduled = 0  # how many callbacks the workflow's own code has been given

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        within = WITHIN.get() if context is None else context.get(WITHIN)
        if within == "":
            self.scheduled += 1
        return super().call_soon(callback, *args, context=context)

    def create_task(self, coro: Any, **options: Any) -> Any:
        """Take a step too, as TaskGroup.create_task is given one."""
        awaited = result_of(coro) if isinstance(coro, Step) else coro
        return super().create_task(awaited, **options)

    async def settle(self) -> None:
        """Return once the workflow's own code has gone as far as it can."""
        before = -1
        while before != self.scheduled:
            before = self.scheduled
            await asyncio.sleep(0)

    async def unwind(self) -> None:
        """Cancel all other tasks, and again those that go on to await something else."""
        self.set_exception_handler(lambda *_: None)
        for _ in range(20):
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            if not tasks:
                return
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.01)


def takes_context(work: Work) -> bool:
    """A parameter with a default is not for it: `lambda n=n:` keeps a loop's value."""
    try:
        inspect.signature(work).bind()
    except TypeError:
        return True
    except ValueError:  # some built-in functions have no signature
        return False
    return False


def encode(value: object) -> bytes:
    text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # half a surrogate pair is escaped


def check_keys(value: object) -> None:
    """Refuse the keys that json would make strings of without a word."""
    if isinstance(value, dict):
        for key, part in value.items():
            if not isinstance(key, str):
                raise TypeError(f"it has a key of the type {type(key).__name__}")
            check_keys(part)
    elif isinstance(value, (list, tuple)):
        for part in value:
            check_keys(part)


def encode_with(fields: Entry, name: str, value: object) -> bytes:
    """Encode fields, and a result as one more. An unfit one raises ValueError."""
    if value is None:
        return encode(fields)
    try:
        text = encode(value)
        check_keys(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"its result is not JSON: {error}") from None
    if len(text) > MAX_VALUE:
        advice = "store that elsewhere, and return a link"
        raise ValueError(f"its result has over 1 MiB; {advice}")
    return encode({**fields, name: None}).removesuffix(b"null}") + text + b"}"
