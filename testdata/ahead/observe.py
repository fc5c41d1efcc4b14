"""Writes down what a script can observe of its own process, for comparing two kinds of start."""

import os
import sys


def observe(*unseeded):
    """unseeded are numbers that the script drew before it set a seed."""
    modules = list(sys.modules)
    import fcntl
    import json
    import logging
    import resource
    import signal
    import subprocess
    import termios
    import threading
    import traceback
    import warnings

    def name_of(value):
        return getattr(value, "__qualname__", type(value).__qualname__)

    def is_open(descriptor):
        try:
            return fcntl.fcntl(descriptor, fcntl.F_GETFD) >= 0
        except OSError:
            return False

    main = sys.modules["__main__"]
    umask = os.umask(0)
    # Ranks open their connections in whatever order they meet.
    first = 200 if "RANK" in os.environ else 0
    descriptors = [number for number in range(first, 256) if is_open(number)]
    native = subprocess.check_output("env", text=True).splitlines()
    state = {
        "modules": modules,
        "argv": [sys.executable, sys.argv, getattr(sys, "orig_argv", None)],
        "flags": str(sys.flags),
        "path": sys.path,
        "finders": [name_of(finder) for finder in sys.meta_path + sys.path_hooks],
        "environ": dict(os.environ),
        "native environ": sorted(native),
        "folder": [os.getcwd(), sorted(os.listdir())],
        "venv": sorted(os.listdir(sys.prefix)),
        "main": [sorted(vars(main)), main.__file__, main.__doc__, main.__loader__.path],
        "stack": [(frame.filename, frame.name) for frame in traceback.extract_stack()],
        "descriptors": descriptors,
        "terminals": [os.isatty(number) for number in range(3)],
        "terminal": [list(os.get_terminal_size(1)), termios.tcgetattr(1)[:4]],
        "groups": [os.getpgrp() == os.getpid(), os.getsid(0) == os.getppid()],
        "limits": [resource.getrlimit(number) for number in range(9)],
        "settings": [umask, os.nice(0), sys.getrecursionlimit()],
        "signals": [name_of(signal.getsignal(number)) for number in range(1, 32)],
        "ignored": [signal.getsignal(n) == signal.SIG_IGN for n in range(1, 32)],
        "threads": [thread.name for thread in threading.enumerate()],
        "warnings": [str(entry) for entry in warnings.filters],
        "functions": [repr(os.stat), repr(os.access), sys.gettrace(), sys.getprofile()],
        "loggers": sorted(logging.root.manager.loggerDict),
    }
    name = "state-" + os.environ.get("RANK", "0")
    with open(os.path.join(os.environ["HANDCAR_OUTPUT"], name), "w") as file:
        json.dump(state, file, indent=1)
    with open(os.path.join(os.environ["HANDCAR_OUTPUT"], "unseeded"), "w") as file:
        print(*unseeded, file=file)
