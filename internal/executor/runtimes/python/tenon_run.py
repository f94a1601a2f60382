"""One delivery of a workflow's run: it replays the journal, and runs and reports new steps.

Tenon decides all else. The code is told of one step's end at a time, in the journal's
order, and goes as far as it can before the next. So it calls its steps in the same
order each time, and that order is their number.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Executor
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from tenon_app import describe, hide_secrets
from tenon_step import (
    MAX_VALUE,
    WITHIN,
    Entry,
    Loop,
    Step,
    Work,
    encode,
    encode_with,
    race,
    step_error_in,
    takes_context,
)
from tenon_tags import CURRENT, Call

MAX_STEPS = 10_000
# How many plain functions of one run may be running at once, each on a thread.
MAX_THREADS = 32


def duration(value: object) -> str | None:
    """Make a text, which Tenon reads, of a timedelta or a number of seconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return f"{value:.3f}s"
    if isinstance(value, int):
        return f"{value}s"
    return None if value is None else str(value)[:100] or " "


def described(error: BaseException) -> Entry:
    message = hide_secrets(str(error))[:2000]
    return {"name": type(error).__name__[:200], "message": message}


class Methods:
    """What the code knows as `step`."""

    race = staticmethod(race)

    def __init__(self, run: Run) -> None:
        self._run = run
        self._turns: Counter[str] = Counter()  # how often each name has been used
        self.run_id: str = run.delivery["id"]

    def do(
        self,
        name: str,
        fn: Work | None = None,
        *,
        retries: object = None,
        delay: object = None,
        timeout: object = None,
    ) -> Step:
        if retries is not None and not isinstance(retries, int):
            retries = repr(retries)  # for Tenon to refuse
        step = self._run.add(
            "do",
            name,
            retries=retries,
            delay=duration(delay),
            timeout=duration(timeout),
        )
        if callable(fn):
            step.work = fn
        else:
            advice = "pass a function without calling it: step.do(NAME, lambda: ...)"
            self._run.fail(f'step "{step.name}" has nothing to do; {advice}')
        self._turns[step.name] += 1
        escaped = quote(step.name, safe="!*'()")
        step.key = f"{self._run.delivery['key']}:{escaped}:{self._turns[step.name]}"
        return step

    def sleep(self, name: str, length: object) -> Step:
        return self._run.add("sleep", name, duration=duration(length))

    def sleep_until(self, name: str, when: object) -> Step:
        if isinstance(when, datetime):
            if when.utcoffset() is None:
                advice = "give it one, such as tzinfo=timezone.utc"
                self._run.fail(f'step "{name}": its time has no zone; {advice}')
            when = when.isoformat()
        return self._run.add("sleep", name, until=duration(str(when)))

    def wait_for_event(self, name: str, *, timeout: object = None) -> Step:
        return self._run.add("event", name, timeout=duration(timeout))


class Run:
    def __init__(
        self,
        delivery: Entry,
        report: Callable[[bytes], Entry],
        loop: Loop,
        threads: Executor,
    ) -> None:
        self.delivery, self.report = delivery, report
        self.loop, self.threads = loop, threads
        self.journal = {entry["number"]: entry for entry in delivery["steps"]}
        # The ends that the code has yet to be told of, and the order of the last that it has.
        self.endings = deque(each for each in delivery["steps"] if "order" in each)
        self.told = 0
        self.steps: list[Step] = []  # by their numbers, from 1
        self.open: dict[int, Step] = {}  # those that have not ended
        self.fresh: list[Step] = []  # not in the journal, and yet to be begun
        self.unsent: deque[bytes] = deque()  # the reports of steps
        self.running: dict[int, asyncio.Task[None]] = {}  # attempts, by their steps
        self.poll_at = 0.0  # when to ask about the steps that wait, if others run
        self.outcome = b""  # once the code has returned or raised
        self.raised = False
        self.fault = ""  # what fails the run, whatever its code catches
        self.over = False
        self.changed = asyncio.Event()
        self.free_threads = asyncio.Semaphore(MAX_THREADS)

    async def execute(self, workflow: Work) -> bytes | None:
        """Return the outcome, unless Tenon has said to stop."""
        code = self.loop.create_task(self.call(workflow))
        try:
            return await self.drive()
        finally:
            self.over = True
            code.cancel()
            await self.loop.unwind()

    async def call(self, workflow: Work) -> None:
        WITHIN.set("")
        try:
            output = await workflow(self.delivery.get("input"), Methods(self))
            await asyncio.gather(*filter(Step.is_forgotten, self.steps))
        except BaseException as error:  # noqa: BLE001 - sys.exit() too fails only this run
            if not self.over:
                self.note_failure(error)
        else:
            try:
                self.outcome = encode_with({}, "output", output)
            except ValueError as unfit:
                self.fail(f"the workflow: {unfit}")
        self.changed.set()

    def note_failure(self, error: BaseException) -> None:
        self.raised = True
        origin = step_error_in(error)
        if origin is None:  # a step's own has been logged
            sys.stderr.write(describe(error))
        cause = described(error)
        if origin and origin is not error.__cause__:
            cause = {"name": origin.name, "message": origin.message}
        self.outcome = encode({"error": cause, "step": origin.number if origin else 0})

    def fail(self, fault: str) -> None:
        self.fault = self.fault or fault

    def add(self, kind: str, name: object, **options: object) -> Step:
        text = str(name)[:1000].encode(errors="replace").decode()
        if outer := WITHIN.get():
            self.fail(
                f'step "{text}" is called within the step "{outer}", which a replay'
                " skips; call it after that one"
            )
            raise RuntimeError(self.fault)  # this may be another thread than the loop's
        number = len(self.steps) + 1
        head = {"number": number, "kind": kind, "name": text, "after": self.told}
        given = {key: value for key, value in options.items() if value is not None}
        step = Step(head | given, self.changed.set)
        recorded = self.journal.get(number)
        if not isinstance(name, str) or not 1 <= len(name) <= 200:
            need = "a name of 1 to 200 characters as its first argument"
            self.fail(f"step {number} needs {need}")
        elif number > MAX_STEPS:
            self.fail(
                f'step {number}, "{text}": a run may have {MAX_STEPS} steps;'
                " have it start another run to go on"
            )
        elif not recorded:
            self.fresh.append(step)
        elif (recorded["kind"], recorded["name"]) != (kind, text):
            self.stray(recorded, f'it has called {kind} "{text}" in its place')
        elif "order" not in recorded:
            step.state = "waiting"
        self.steps.append(step)
        self.open[number] = step
        self.changed.set()
        return step

    def stray(self, recorded: Entry, instead: str) -> None:
        self.fail(
            f'step {recorded["number"]}, {recorded["kind"]} "{recorded["name"]}":'
            f" the code has taken another path on replay, since {instead}. Put what can"
            " change, such as a clock, a random number or a request, within a step."
            " New code must begin with the steps that the run has had"
        )

    async def drive(self) -> bytes | None:
        while True:
            await self.loop.settle()
            if self.fault or self.outcome:
                if outcome := self.final_outcome():
                    return outcome
            elif self.endings:
                if not self.tell_next():
                    await self.change()
                continue
            else:
                self.begin_fresh()
            awaiting = self.awaiting()
            until_poll = self.poll_at - time.monotonic()
            must_ask = awaiting and (not self.running or until_poll <= 0)
            if not self.unsent and not must_ask:
                await self.change(until_poll if awaiting else None)
            elif not await self.ask(awaiting):
                return None

    def final_outcome(self) -> bytes | None:
        """A run that fails may be retried, so it has none until its work is recorded."""
        if unreached := [number for number in self.journal if number > len(self.steps)]:
            self.stray(self.journal[min(unreached)], "it has ended before that step")
        if (self.fault or self.raised) and (self.unsent or self.running):
            return None
        if self.fault:
            return encode({"error": {"name": "WorkflowError", "message": self.fault}})
        return self.outcome

    def tell_next(self) -> bool:
        """Report whether anything has come of it."""
        entry = self.endings[0]
        if step := self.open.pop(entry["number"], None):
            self.endings.popleft()
            self.told = entry["order"]
            step.end(entry)
            return True
        for blocker in self.open.values():
            if blocker.is_awaited():
                self.stray(entry, f'it waits for "{blocker.name}" instead')
                return True
        return False

    def awaiting(self) -> list[int]:
        """Return the steps that the code awaits, and that wait for a time or an event."""
        if self.fault or self.outcome:
            return []
        waiting = (step for step in self.open.values() if step.state == "waiting")
        return [step.number for step in waiting if step.is_awaited()]

    async def change(self, seconds: float | None = None) -> None:
        """Return once the code or a step has done something, or after a time."""
        self.changed.clear()
        timer = self.loop.call_later(seconds, self.changed.set) if seconds else None
        await self.changed.wait()
        if timer:
            timer.cancel()

    def begin_fresh(self) -> None:
        for step in self.fresh:
            if step.cancelled():
                continue
            if step.described["kind"] == "do":
                self.attempt(step, 1)
            else:
                step.state = "waiting"
                self.unsent.append(encode(step.described))
        self.fresh.clear()

    def attempt(self, step: Step, attempt: int, asked: bool = False) -> None:
        """Run a step's work. If the step has durations, first have Tenon read them."""
        step.state = "running"
        retries = step.described.get("retries", 0)
        has_durations = "timeout" in step.described or "delay" in step.described
        is_plain = type(retries) is int and 0 <= retries <= 100 and not has_durations
        if is_plain or asked:
            self.running[step.number] = self.loop.create_task(self.work(step, attempt))
        else:
            self.unsent.append(encode(step.described))

    async def work(self, step: Step, attempt: int) -> None:
        WITHIN.set(step.name)
        outer = CURRENT.get()
        # Steps that run side by side must not finish each other's lines.
        with Call(outer.id.decode("latin-1") if outer else ""):
            if inspect.iscoroutinefunction(step.work):
                await self.record(step, attempt)
            else:
                async with self.free_threads:
                    await self.record(step, attempt)
        del self.running[step.number]
        self.changed.set()

    async def record(self, step: Step, attempt: int) -> None:
        """Make an attempt within its timeout, and add its end to what is to be reported."""
        began = time.monotonic()
        timeout = (step.timeout_ms or self.delivery["timeoutMs"]) / 1000
        task = self.loop.create_task(self.perform(step, attempt))
        await asyncio.wait([task], timeout=timeout)
        if task.done():
            result, error = task.result()
        else:
            task.cancel()  # a thread cannot be stopped, so its result is dropped
            late = f"the step took longer than its timeout of {timeout:g} s"
            result, error = None, TimeoutError(late)
        took_ms = int((time.monotonic() - began) * 1000)
        fields = step.described | {"attempt": attempt, "tookMs": took_ms}
        if error is not None:
            sys.stderr.write(describe(error))
            fields["error"] = described(error)
            fields["final"] = getattr(error, "retry", None) is False
            step.state = "waiting"  # for its next attempt, if it has one
        try:
            self.unsent.append(encode_with(fields, "result", result))
        except ValueError as unfit:
            self.fail(f'step {step.number}, "{step.name}": {unfit}')

    async def perform(
        self, step: Step, attempt: int
    ) -> tuple[Any, BaseException | None]:
        """Return what a step's function returns, or else what it raises."""
        context = SimpleNamespace(key=step.key, attempt=attempt)

        def begin() -> tuple[Any, BaseException | None]:
            arguments = [context] if takes_context(step.work) else []
            try:
                return step.work(*arguments), None
            except StopIteration as error:  # which no future can hold
                return None, error

        try:
            if inspect.iscoroutinefunction(step.work):
                result, error = begin()
            else:
                enter = contextvars.copy_context().run
                threaded = self.loop.run_in_executor(self.threads, enter, begin)
                result, error = await threaded
            if inspect.isawaitable(result):
                result = await result
        except BaseException as raised:  # noqa: BLE001 - sys.exit() too fails only this attempt
            return None, raised
        return result, error

    def take_unsent(self) -> list[bytes]:
        """Take as many reports of steps as fit in one request."""
        taken: list[bytes] = []
        room = MAX_VALUE
        while self.unsent and (not taken or len(self.unsent[0]) <= room):
            room -= len(self.unsent[0])
            taken.append(self.unsent.popleft())
        return taken

    async def ask(self, awaiting: list[int]) -> bool:
        """Send a report, do what its answer says, and tell whether to go on."""
        steps = self.take_unsent()
        head = {
            "claim": self.delivery["claim"],
            "seen": self.delivery["seen"],
            "busy": bool(self.running or self.unsent or self.fault),
            # Tenon knows nothing yet of the steps that are left, so it is asked about none.
            "awaiting": [] if self.unsent else awaiting,
        }
        body = b'%b,"steps":[%b]}' % (encode(head)[:-1], b",".join(steps))
        answer = await self.loop.run_in_executor(self.threads, self.report, body)
        if answer.get("stop"):
            return False
        self.poll_at = time.monotonic() + answer.get("pollMs", 0) / 1000
        self.endings = deque(answer.get("ended", ()))
        if self.endings:
            self.poll_at = 0
            self.delivery["seen"] = self.endings[-1]["order"]
        for due in () if self.fault or self.outcome else answer.get("attempts", ()):
            step = self.steps[due["number"] - 1]
            step.timeout_ms = due.get("timeoutMs", 0)
            self.attempt(step, due["attempt"], step.state == "running")
        return True
