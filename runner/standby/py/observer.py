"""Notes what imports look at, so that a later job can be checked against it.

Like interpreter.py, it uses only modules that Python has loaded at its start.
"""

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# They describe the machine and the process, and are never the same twice.
KERNEL_FILES = ("/proc/", "/sys/", "/dev/")
# Imports ask these about the machine. No answer depends on the job.
HARMLESS_PROGRAMS = (
    "ldconfig",
    "uname",
    "lscpu",
    "sysctl",
    "file",
    "gcc",
    "ld",
    "objdump",
)
# What these list a folder for is modules and package metadata.
IMPORT_SYSTEM = ("_frozen_importlib", "importlib", "pkg_resources")
METADATA = (".dist-info", ".egg-info", ".egg", ".egg-link", ".pth")
# These audit events change the paths that come first among their arguments.
CHANGES = {
    "os.mkdir": 1,
    "os.remove": 1,
    "os.rmdir": 1,
    "os.truncate": 1,
    "os.chmod": 1,
    "os.rename": 2,
    "os.link": 2,
    "os.symlink": 2,
    "sqlite3.connect": 1,
}
FORBIDDEN = (
    "os.chdir",
    "os.exec",
    "os.fork",
    "os.forkpty",
    "os.system",
    "socket.connect",
    "socket.sendto",
    "builtins.input",
    "builtins.breakpoint",
)

real_stat = os.stat


def is_installed(path: str) -> bool:
    return (
        path.startswith(STANDARD_LIBRARY)
        or "/site-packages/" in path
        or "/dist-packages/" in path
    )


def kind(path: str) -> object:
    try:
        return stat.S_IFMT(real_stat(path).st_mode)
    except OSError:
        return None


def version(path: str) -> object:
    try:
        info = real_stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns


def content(path: str) -> object:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def names(path: str) -> "set[str]":
    try:
        return set(os.listdir(path)) - {"__pycache__"}
    except OSError:
        return set()


def callers() -> "Iterator[tuple[str, str]]":
    """Yields the module and function of each frame outside this file, innermost first."""
    frame: Any = sys._getframe()
    while frame:
        if frame.f_globals is not globals():
            yield frame.f_globals.get("__name__") or "", frame.f_code.co_name
        frame = frame.f_back


class Probe:
    """Stands in for os.stat or os.access, which raise no audit event."""

    def __init__(
        self, function: "Callable[..., object]", note: "Callable[[object], None]"
    ) -> None:
        self.function, self.note, self.__name__ = function, note, function.__name__

    def __call__(self, path: object, *args: object, **options: object) -> object:
        if options.get("dir_fd") is None:
            self.note(path)
        return self.function(path, *args, **options)

    # Libraries look for the function in os.supports_fd and the like.
    def __hash__(self) -> int:
        return hash(self.function)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function


class Observer:
    """Watches imports from start() to stop(). What no later check could make up for calls refuse."""

    def __init__(
        self, job: str, script: str, refuse: "Callable[[str], NoReturn]"
    ) -> None:
        self.job, self.script, self.refuse = job + "/", script, refuse
        self.active = False
        self.hook: Any = type("Hook", (), {"__call__": staticmethod(self.audit)})
        # A warning or a traceback has quoted the script's first lines.
        self.quoted_script = False
        self.sought: set[str] = set()
        self.probed: set[str] = set()
        self.read: set[str] = set()
        self.listed: set[str] = set()
        self.written: set[str] = set()
        self.searched = {os.path.abspath(folder) for folder in sys.path}
        self.states: list[tuple[Callable[[str], object], str, object]] = []

    def start(self) -> None:
        self.began = real_stat(self.script).st_ctime_ns
        self.listings = {folder: names(folder) for folder in self.searched}
        self.originals = os.stat, os.access
        probes: Any = [Probe(function, self.note_probe) for function in self.originals]
        os.stat, os.access = probes
        sys.meta_path.insert(0, self)
        sys.addaudithook(self.hook())
        self.active = True

    def mute(self) -> None:
        self.active = False
        # An audit hook cannot be removed. With a built-in for its body, it runs no Python code.
        self.hook.__call__ = slice

    def stop(self) -> None:
        self.mute()
        if not isinstance(os.stat, Probe) or not isinstance(os.access, Probe):
            self.refuse("the imports replace os.stat or os.access")
        os.stat, os.access = self.originals
        sys.meta_path.remove(self)

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if self.active:
            self.sought.add(name.partition(".")[0])

    def note(self, paths: "set[str]", path: object) -> str:
        if not self.active or not isinstance(path, (str, bytes, os.PathLike)):
            return ""
        full = os.path.abspath(os.fsdecode(path))
        if full.startswith(KERNEL_FILES) or "/__pycache__" in full:
            return ""
        paths.add(full)
        return full

    def note_probe(self, path: object) -> None:
        self.note(self.probed, path)

    def note_write(self, path: object) -> None:
        if self.note(self.written, path).startswith(self.job):
            self.refuse(
                f"the imports write to {os.path.basename(str(path))} in the job's folder"
            )

    def audit(self, event: str, args: "tuple[Any, ...]") -> None:
        if event == "open":
            self.note_open(args[0], args[2])
        elif event == "exec" or event == "import":
            file = getattr(args[0], "co_filename", "") if event == "exec" else args[1]
            if (
                file
                and file != self.script
                and not is_installed(file)
                and kind(file) == stat.S_IFREG
            ):
                self.refuse(
                    f"the imports run {os.path.basename(file)}, which is not installed"
                )
        elif event == "os.listdir" or event == "os.scandir":
            folder = args[0] or "."
            searches = (
                next(callers())[0].startswith(IMPORT_SYSTEM)
                and os.path.abspath(str(folder)) in self.searched
            )
            if not searches:
                self.note(self.listed, folder)
        elif event == "ctypes.dlopen" and "/" in str(args[0]):
            self.note(self.read, args[0])
        elif event in CHANGES:
            for path in args[: CHANGES[event]]:
                self.note_write(path)
        elif event == "subprocess.Popen" or event == "os.posix_spawn":
            program = os.path.basename(os.fsdecode(args[0]))
            if program not in HARMLESS_PROGRAMS and list(args[1])[1:] not in (
                ["version"],
                ["--version"],
            ):
                self.refuse(f"the imports run the program {program}")
        elif event in FORBIDDEN:
            self.refuse(f"the imports call {event}")
        elif event == "os.putenv" and args[0] == b"CUDA_VISIBLE_DEVICES":
            self.refuse("the imports set CUDA_VISIBLE_DEVICES")

    def note_open(self, path: object, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.note_write(path)
        if path == self.script:
            stack = list(callers())
            if ("linecache", "updatecache") in stack and (
                "inspect",
                "getsourcelines",
            ) not in stack:
                self.quoted_script = True
                return
        self.note(self.read, path)

    def found_in(self, folder: str) -> object:
        """What the imports could have found in a folder of sys.path."""
        return {
            (name, os.path.isfile(f"{folder}/{name}/__init__.py"))
            for name in names(folder)
            if name.endswith(METADATA)
            or (
                name.partition(".")[0] in self.sought
                and name.endswith((name.partition(".")[0], ".py", ".pyc", ".so"))
            )
        }

    def record(self) -> None:
        """Takes the state of all that the imports, and Python's own start, have depended on."""
        read = self.read | {
            sys.prefix + "/pyvenv.cfg",
            os.path.realpath(sys.executable),
        }
        for module in list(sys.modules.values()):
            # A lazy module would load at the first plain look at an attribute.
            file = (
                object.__getattribute__(module, "__dict__").get("__file__")
                if type(sys) in type(module).__mro__
                else None
            )
            if isinstance(file, str) and file != self.script:
                read.add(os.path.abspath(file))
        for folder in self.searched:
            read.update(
                f"{folder}/{name}" for name in names(folder) if name.endswith(".pth")
            )
            if names(folder) != self.listings[folder]:
                self.refuse(f"{folder} changed during the imports")
        self.sought.update(
            name.partition(".")[0]
            for name in sys.modules
            if name not in sys.builtin_module_names
        )
        for path in read:
            if (
                not path.startswith(self.job)
                and path not in self.written
                and kind(path)
                and real_stat(path).st_mtime_ns > self.began
            ):
                self.refuse(f"{path} changed during the imports")
        # The job's folder is made anew, so its files are known by their bytes.
        looks: list[tuple[Callable[[str], object], str]] = [
            (content if path.startswith(self.job) else version, path) for path in read
        ]
        looks += [(kind, path) for path in (self.probed | self.searched) - read]
        looks += [(names, path) for path in self.listed]
        looks += [(self.found_in, path) for path in self.searched]
        self.states = [(look, path, look(path)) for look, path in looks]

    def difference(self) -> str:
        """Says what is no longer as it was recorded, if anything."""
        for look, path, state in self.states:
            now: Any = look(path)
            if now != state:
                if look == self.found_in:
                    path += "/" + min(now ^ state)[0]
                return f"the imports depend on {path}, which has changed"
        return ""
