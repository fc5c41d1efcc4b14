"""Lets os.rename and os.replace move a folder of mounted files.

An overlay refuses that with EXDEV, and expects the program to move the files one by one, as mv does.
"""

from __future__ import annotations

import errno
import os

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Rename:
    """Not a function, which older pathlibs would turn into a method by keeping it in a class."""

    def __init__(self, plain: Callable[..., None]) -> None:
        self.plain = plain
        self.__name__ = plain.__name__

    def __call__(self, src: Any, dst: Any, **folders: Any) -> None:
        try:
            return self.plain(src, dst, **folders)
        except OSError as error:
            is_folder = os.path.isdir(src) and not os.path.islink(src)
            if error.errno != errno.EXDEV or not is_folder or any(folders.values()):
                raise
            refusal = error
        source, dest = os.path.realpath(os.fsdecode(src)), os.fsdecode(dst)
        # An empty stand-in meets whatever else stands in the way: another disk, or a destination that is taken.
        stand_in = f"{os.path.dirname(source)}/.moving-{os.urandom(8).hex()}"
        os.mkdir(stand_in, os.stat(source).st_mode | 0o700)
        try:
            self.plain(stand_in, dest)
        except OSError as error:
            os.rmdir(stand_in)
            error.filename = refusal.filename
            raise
        for name in os.listdir(source):
            self(os.path.join(source, name), os.path.join(dest, name))
        os.rmdir(source)


os.rename, os.replace = Rename(os.rename), Rename(os.replace)
