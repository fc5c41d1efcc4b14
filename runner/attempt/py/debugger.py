"""Tells the job's supervisor when a Python debugger is at its prompt. See debugger.go."""

from __future__ import annotations

import bdb
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

_at_prompt = False


def _wake(pipe: str) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        with open(descriptor, "wb", buffering=0) as file:
            file.write(b"\0")


@contextlib.contextmanager
def _prompting(lock_path: str, wake_pipe: str) -> Iterator[None]:
    import fcntl
    import termios

    global _at_prompt
    with contextlib.ExitStack() as stack:
        # A nested debugger must not open the file: closing any descriptor of it would release the lock.
        if not _at_prompt and os.isatty(0):
            with contextlib.suppress(OSError, termios.error):
                stack.callback(_wake, wake_pipe)
                lock = stack.enter_context(open(lock_path, "rb"))
                fcntl.lockf(lock, fcntl.LOCK_SH)
                # The supervisor has typed ends of input, which would make the debugger quit.
                if lock.read(1):
                    termios.tcflush(0, termios.TCIFLUSH)
                _wake(wake_pipe)
        outer, _at_prompt = _at_prompt, True
        try:
            yield
        finally:
            _at_prompt = outer


@functools.lru_cache  # pdb may be sought more than once
def _watch(lock_path: str, wake_pipe: str) -> None:
    """Wraps the prompt of pdb, and of each debugger that is built on it, such as ipdb."""
    construct: Callable[..., None] = bdb.Bdb.__init__

    @functools.wraps(construct)
    def construct_watched(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if hasattr(self, "interaction"):
            self.interaction = _prompting(lock_path, wake_pipe)(self.interaction)

    bdb.Bdb.__init__ = construct_watched  # type: ignore[method-assign]


def find_and_amend(name: str, path: object, watcher: object, *files: str) -> None:
    _watch(*files)
