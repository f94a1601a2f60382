"""The Python runtime: it starts empty, loads one function, and serves it.

The modules' names have a prefix so that they hide none of the user's. Those for
ASGI, Lambda, workflows, WebSockets and modules that listen are imported only for such
a function.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any

import tenon_app
import tenon_load
import tenon_tags
import tenon_uncaught
from tenon_http import App, Environ, Server, StartResponse, answer
from tenon_listen import Listener, Listeners
from tenon_load import EntryError, parameters
from tenon_main import has_threads, working_threads

# The styles in which a module may be served by a server of its own.
MAY_LISTEN = ("", "server", "program")
# How long the threads of a module that has no handler may take to listen, in seconds.
PATIENCE = 5


def rehearse(environ: Environ) -> None:
    """Load and call a handler, so that what Python does only once is done."""
    json.loads("{}")
    compile("def main(): return ''", "main", "exec")
    app = tenon_app.wrap(lambda: "", 0)
    list(app(dict(environ), lambda *_: None))


class Runtime:
    """The WSGI application around the user's."""

    def __init__(self, listener: socket.socket) -> None:
        self.server = Server(listener, self, tenon_app.fail)
        self.app: App | None = None
        self.style = ""
        self.hook: Callable[[int, FrameType | None], object] | None = None
        # While the module runs, its ports and the name of the handler that it may have.
        self.watched: tuple[Listeners, str] | None = None
        self.deciding = threading.Lock()  # guards watched and program
        self.program: Listener | None = None  # where calls go, if the module listens
        self.in_module = self.drained = False
        self.initial_threads: set[threading.Thread] = set()  # those of the load
        self.once = threading.Lock()
        self.requests: queue.SimpleQueue[tuple[bytes, str]] = queue.SimpleQueue()
        self.failures: queue.SimpleQueue[str] = queue.SimpleQueue()

    def __call__(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if method == "POST" and path in ("/specialize", "/v2/specialize"):
            return self.await_load(environ, start)
        if method == "GET" and path == "/healthz" and self.style in ("", "fission"):
            if "HTTP_TENON_REHEARSE" in environ and self.app is None:
                rehearse(environ)
            start("200 OK", [("Tenon-Takes", "variables"), ("Content-Length", "1")])
            return [b"\n"]
        if "HTTP_X_FISSION_STYLE" in environ and (self.app or self.program):
            # This request is two of those that are busy: its connection and its reply.
            idle = len(self.server.busy) <= 2 and not self.has_new_threads()
            told = [("X-Fission-Style", self.style), ("Tenon-Idle", json.dumps(idle))]
            start("204 No Content", told)
            return []
        if self.app is None:
            return answer(start, 500, "This runtime has no function yet.")
        return self.app(environ, start)

    def has_new_threads(self) -> bool:
        """Tell whether calls have left threads running."""
        return not working_threads() <= self.initial_threads

    def await_load(self, environ: Environ, start: StartResponse) -> Iterable[bytes]:
        if not self.once.acquire(blocking=False):
            text = "This runtime has been given its function already."
            return answer(start, 400, text)
        settings = environ.get("HTTP_TENON_SETTINGS", "{}")
        self.requests.put((environ["wsgi.input"].read(), settings))
        failure = None
        while failure is None:
            try:
                failure = self.failures.get(timeout=0.005)
            except queue.Empty:
                self.notice_server()
        self.initial_threads = working_threads()
        if failure:
            print(failure, file=sys.stderr)
        elif self.program:
            address = self.program.address()
            start("200 OK", [("Tenon-Listens", address), ("Content-Length", "0")])
            return []
        return answer(start, 500 if failure else 200, failure)

    def notice_server(self) -> None:
        """End the load if the main thread is serving a port, and so will not return."""
        with self.deciding:
            if not self.watched:
                return
            listeners, name = self.watched
            listener = listeners.likeliest()
            if not listener:
                return
            import tenon_program

            if tenon_program.is_serving(listener, name) and listener.accepts():
                self.become_program(listeners, listener)

    def become_program(self, listeners: Listeners, listener: Listener) -> None:
        """The caller holds deciding."""
        import tenon_program

        tenon_program.follow_calls(self.server.busy)
        tenon_program.mask_printed_errors()
        listeners.recording = False
        self.watched, self.program, self.style = None, listener, "program"
        self.failures.put("")

    def load(
        self, code: str, entry: str, settings: dict[str, Any]
    ) -> tenon_app.Handler | None:
        """Return the handler. If the module listens, return None, perhaps only at its end."""
        style, working_dir = settings.get("style", ""), settings.get("workingDir", "")
        module_name, name = tenon_load.split_entry(entry)
        before = os.getcwd()
        listeners = Listeners(settings.get("ownNetwork", False))
        if style in MAY_LISTEN:
            os.environ.setdefault("PORT", "8080")
            self.watched = listeners, "" if style == "program" else name
        if style.startswith("lambda"):
            import tenon_lambda

            tenon_lambda.prepare()
        module = tenon_load.import_code(code, module_name, style, working_dir)
        with self.deciding:
            self.watched = None
        if self.program:
            return None
        found = None
        if style != "program":
            found = tenon_load.find_handler(module, name, style)
        if not found:
            if style in MAY_LISTEN:
                self.run_as_program(module, listeners)
            if not self.program:
                raise tenon_load.no_handler(module, name, style)
            return None
        listeners.release()
        self.style, handler = found
        if self.style == "fission" and not working_dir:
            os.chdir(before)
        return handler

    def run_as_program(self, module: ModuleType, listeners: Listeners) -> None:
        """Give a module that has no handler its chance to listen."""
        import tenon_program

        self.watched = listeners, ""
        tenon_program.run_main_blocks(module)
        deadline = time.monotonic() + PATIENCE
        while not self.program and time.monotonic() < deadline:
            alone = not has_threads()
            with self.deciding:
                listener = listeners.likeliest()
                if self.watched and listener and not alone and listener.accepts():
                    self.become_program(listeners, listener)
            if alone:
                return
            time.sleep(0.005)

    def specialize(self) -> None:
        """Wait for the function and load it. An ASGI app or a program is served here too.

        This is for the main thread, the only one where code may set signal handlers.
        """
        body, settings = self.requests.get()
        try:
            request, given = json.loads(body or "{}"), json.loads(settings)
            default = os.environ.get("USERFUNCVOL", "/userfunc") + "/user"
            os.environ.update(request.get("variables", {}))
            self.in_module = True
            try:
                handler = self.load(
                    request.get("filepath") or default,
                    request.get("functionName", ""),
                    given,
                )
            finally:
                self.in_module = False
            self.take_hook()
            if handler is None:
                return
            if self.style == "fission":
                self.app = tenon_app.wrap(handler, len(parameters(handler)))
            elif self.style.startswith("lambda"):
                import tenon_lambda

                self.app = tenon_lambda.wrap(handler, given)
            elif self.style == "workflow":
                import tenon_workflow

                self.app = tenon_workflow.wrap(handler)
            elif len(parameters(handler)) < 3:
                self.app = tenon_app.mount(handler)
            else:
                import tenon_asgi

                tenon_asgi.serve(
                    handler,
                    self.server,
                    lambda: self.failures.put(""),
                    self.has_new_threads,
                )
                self.stop()
                return
            self.server.main.open()
            self.failures.put("")
        except EntryError as error:
            self.failures.put(str(error))
        except (Exception, SystemExit) as error:
            if self.program:
                raise  # its load has been answered, so it ends as a script does
            self.failures.put(tenon_app.describe(error))

    def stop(self, *_: object) -> None:
        """Have run return once no call is running. The main thread may be in one."""

        def drain() -> None:
            self.server.drain()
            if not self.style:
                os._exit(0)  # the main thread waits for a function, or is loading one
            self.drained = True
            self.server.main.close()
            if self.program:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

        if not self.drained:
            threading.Thread(target=drain, daemon=True).start()
        elif self.in_module:
            sys.exit()  # from the server's loop, which the signal was repeated to break

    def take_hook(self) -> None:
        """Keep the handler that the function has set for SIGTERM until its calls end."""
        handler = signal.signal(signal.SIGTERM, self.stop)
        if callable(handler) and handler != self.stop:
            self.hook = handler

    def run(self) -> None:
        """Serve until SIGTERM. Python then waits for threads, and runs atexit's hooks."""
        try:
            self.specialize()
            # A program whose server has returned is at its end, unless a thread serves.
            if not self.program or (has_threads() and self.program.accepts()):
                self.server.main.serve()
        finally:  # a handler that a call has set for the signal may exit by itself
            self.server.drain()
            if self.program:
                self.program.stop_thread()
        if self.hook:
            self.hook(signal.SIGTERM, sys._getframe())

    def stop_on_sigterm(self) -> None:
        """Handle the signal, but not in a forked child, which must end as a script's does."""

        def in_child() -> None:
            if signal.getsignal(signal.SIGTERM) == self.stop:
                signal.signal(signal.SIGTERM, self.hook or signal.SIG_DFL)
            unblock()

        def unblock() -> None:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

        signal.signal(signal.SIGTERM, self.stop)
        os.register_at_fork(  # a child that got it too early would lose it
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]),
            after_in_parent=unblock,
            after_in_child=in_child,
        )


def listen() -> socket.socket:
    if fd := os.environ.pop("TENON_LISTEN_FD", ""):
        listener = socket.socket(fileno=int(fd))
        listener.set_inheritable(False)
        listener.setblocking(True)
        return listener
    both = socket.has_dualstack_ipv6()
    return socket.create_server(
        ("", int(os.environ.get("RUNTIME_PORT", "8888"))),
        family=socket.AF_INET6 if both else socket.AF_INET,
        dualstack_ipv6=both,
        backlog=4096,
    )


def main() -> None:
    sys.dont_write_bytecode = True  # the code is loaded once, and then thrown away
    tenon_tags.install()
    tenon_uncaught.install()
    tenon_app.find_flask()  # now, while no call is waiting
    listener = listen()
    # uvicorn closes its own, but a pod's agent serves TENON_URL while the port is open.
    os.dup(listener.fileno())
    runtime = Runtime(listener)
    runtime.stop_on_sigterm()
    runtime.server.accepting.start()
    runtime.run()


if __name__ == "__main__":
    main()
