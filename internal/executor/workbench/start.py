"""Waits for a script's path and variables on descriptor 3, and runs it as Python would."""

import os
import sys


def run() -> None:
    compile("print('warm')", "", "exec")  # the compiler's first use is its slowest
    with open(3, "rb") as order:
        path, *variables = os.fsdecode(order.read()).split("\0")
    if not path:
        return
    os.environ.update(each.partition("=")[::2] for each in variables if each)
    sys.argv = [path]
    sys.path[0] = os.path.dirname(path)
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path
    try:
        with open(path, "rb") as script:
            code = compile(script.read(), path, "exec")
        exec(code, vars(main))  # noqa: S102 - that is the job
    except Exception as error:  # noqa: BLE001 - it is printed as Python would
        trace = error.__traceback__ and error.__traceback__.tb_next  # without this file
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)


run()
