"""Runs a script's leading imports, and waits for the job. See standby.go.

Python calls its path hooks with the script's path once it has started up, just before it opens the
script. All of this happens inside that call. Python itself then reads and runs the script, so no
frame, module or hook of Handcar's is left around it. This file imports nothing that Python has not.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

ONLY_AST = 0x400
GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/dxg", "/dev/accel")


def output_of(action: "Callable[[], object]") -> bytes:
    """Runs the action, and returns what it would have printed."""
    reader, writer = os.pipe()
    saved = {stream: os.dup(stream) for stream in (1, 2)}

    def redirect(targets: "dict[int, int]") -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        for stream, target in targets.items():
            os.dup2(target, stream)

    redirect({1: writer, 2: writer})
    try:
        action()
    finally:
        redirect(saved)
        for descriptor in (writer, *saved.values()):
            os.close(descriptor)
    with open(reader, "rb") as pipe:
        return pipe.read()


def meaning(statement: "Any") -> object:
    """What a docstring or an absolute import says, however it is laid out. None for any other statement."""
    kind = type(statement).__name__
    if kind == "Expr" and isinstance(getattr(statement.value, "value", None), str):
        return statement.value.value
    if kind == "Import" or (kind == "ImportFrom" and not statement.level):
        return getattr(statement, "module", None), [
            (alias.name, alias.asname) for alias in statement.names
        ]
    return None


def packages_of(statement: "Any") -> "list[str]":
    module = getattr(statement, "module", None)
    modules = (
        [module]
        if module
        else [alias.name for alias in getattr(statement, "names", ())]
    )
    return [name.partition(".")[0] for name in modules]


def has_gpu_open() -> bool:
    targets = [os.path.realpath("/dev/fd/" + fd) for fd in os.listdir("/dev/fd")]
    return any(target.startswith(GPU_DEVICES) for target in targets)


class Interpreter:
    def __init__(
        self, observing: "dict[str, Any]", job: str, script: str, hide_gpus: bool
    ) -> None:
        self.observing, self.job, self.script, self.hide_gpus = (
            observing,
            job,
            script,
            hide_gpus,
        )
        self.folder = os.getcwd()
        self.observer: Any = None
        # Files that the imports keep open get the numbers that they would in a cold start.
        self.channel = os.dup2(3, 200, inheritable=False)
        os.close(3)

    def say(self, line: str) -> None:
        os.write(self.channel, line.replace("\n", " ").encode(errors="replace") + b"\n")

    def leave(self, last_words: str) -> "NoReturn":
        """Exit handlers run, since they remove the temporary files that imports make."""
        try:
            if self.observer:
                self.observer.mute()
            if last_words:
                self.say(last_words)
            __import__("atexit")._run_exitfuncs()
        finally:
            os._exit(0)

    def refuse(self, reason: str) -> "NoReturn":
        self.leave("cold " + reason)

    def await_order(self, state: str) -> None:
        self.say(state)
        if not os.read(self.channel, 1):
            self.leave("")

    def parse(self) -> "tuple[list[bytes], Any]":
        with open(self.script, "rb") as file:
            source = file.read()
        # Python would print this before all that the imports do.
        if output_of(lambda: compile(source, self.script, "exec", dont_inherit=True)):
            self.refuse("compiling the script gives a warning")
        return source.splitlines(), compile(
            source, self.script, "exec", ONLY_AST, dont_inherit=True
        )

    def places_of(self, package: str) -> "list[str]":
        """Where a package would be imported from: nowhere for a built-in, and "" if it is missing."""
        loaded = sys.modules.get(package)
        spec: Any = (
            loaded.__spec__
            if loaded
            else sys.modules["_frozen_importlib"]._find_spec(package, None)
        )
        if spec is None:
            return [""]
        return (
            [spec.origin]
            if spec.has_location
            else [folder + "/" for folder in spec.submodule_search_locations or ()]
        )

    def import_leading(self, tree: "Any", scope: "dict[str, Any]") -> None:
        self.statements: list[Any] = []
        codes, worthwhile = [], False
        for statement in list(tree.body):
            packages = (
                packages_of(statement) if meaning(statement) is not None else None
            )
            if packages is None or (not packages and self.statements):
                break
            sought = set(self.observer.sought)
            places = [
                place for package in packages for place in self.places_of(package)
            ]
            self.observer.sought = sought
            if not all(map(self.observing["is_installed"], places)):
                break
            worthwhile = worthwhile or any("-packages/" in place for place in places)
            tree.body = [statement]
            codes.append(compile(tree, self.script, "exec", dont_inherit=True))
            self.statements.append(statement)
            exec(codes[-1], scope)  # noqa: S102 (running the imports is the point)
        if not worthwhile:
            self.refuse("the script does not begin by importing an installed package")

        # Python will run these statements again, as the start of the script.
        def repeat() -> None:
            for code in codes:
                exec(code, scope)  # noqa: S102

        if output_of(repeat):
            self.refuse("the imports print something each time that they run")

    def import_ahead(self) -> None:
        self.lines, tree = self.parse()
        scope = vars(sys.modules["__main__"])
        loader = sys.modules["_frozen_importlib_external"].SourceFileLoader(
            "__main__", self.script
        )
        scope.update(__file__=self.script, __cached__=None, __loader__=loader)
        first = (
            []
            if getattr(sys.flags, "safe_path", False)
            else [os.path.dirname(os.path.realpath(self.script))]
        )
        sys.path[:0] = first
        self.observer = self.observing["Observer"](self.job, self.script, self.refuse)
        # Only native code and child processes see this. os.environ keeps the job's value.
        if self.hide_gpus:
            os.putenv("CUDA_VISIBLE_DEVICES", "")
        self.observer.start()
        self.import_leading(tree, scope)
        self.observer.stop()
        self.check_gpus()
        if sys.modules["_thread"]._count():
            self.refuse("the imports start a thread")
        if sys.path[: len(first)] != first:
            self.refuse("the imports put a folder at the front of sys.path")
        self.observer.record()
        del sys.path[: len(first)]
        # Python sets these, and later removes them, only if they are missing.
        del scope["__file__"], scope["__cached__"]

    def check_gpus(self) -> None:
        if has_gpu_open():
            self.refuse("the imports use the GPU")
        if self.hide_gpus:
            # A driver that was asked while the devices were hidden would never find them.
            if b"/libcuda.so" in (self.observing["content"]("/proc/self/maps") or b""):
                self.leave("unhide")
            os.putenv("CUDA_VISIBLE_DEVICES", os.environ["CUDA_VISIBLE_DEVICES"])

    def check_job(self) -> None:
        os.chdir(
            self.folder
        )  # the job's own folder has taken the place of its stand-in
        lines, tree = self.parse()
        if list(map(meaning, tree.body[: len(self.statements)])) != list(
            map(meaning, self.statements)
        ):
            self.refuse("the script's leading imports or docstring have changed")
        end = self.statements[-1].end_lineno
        if self.observer.quoted_script and lines[:end] != self.lines[:end]:
            self.refuse(
                "the imports quote the script's first lines, which have changed"
            )
        difference = self.observer.difference()
        if difference:
            self.refuse(difference)

    def forget_wait(self, seconds: float) -> None:
        finder: Any
        for folder, finder in sys.path_importer_cache.items():
            if folder.startswith(self.job) and hasattr(finder, "invalidate_caches"):
                finder.invalidate_caches()
        if "linecache" in sys.modules:
            sys.modules["linecache"].cache.pop(self.script, None)
        # Log records count their relativeCreated from this. Since Python 3.13 it is in nanoseconds.
        logging: Any = sys.modules.get("logging")
        if logging:
            logging._startTime += (
                int(seconds * 1e9) if isinstance(logging._startTime, int) else seconds
            )

    def __call__(self, path: str) -> None:
        if os.path.abspath(path) == self.script:
            # Python is in the middle of the old list, which must live on unchanged.
            kept.append(sys.path_hooks)
            sys.path_hooks = [hook for hook in sys.path_hooks if hook is not self]
            self.script = path
            try:
                self.await_order("loaded")
                self.import_ahead()
                imported = os.times().elapsed
                self.await_order("ready")
                self.check_job()
                self.await_order("ready")
                self.forget_wait(os.times().elapsed - imported)
                os.close(self.channel)
            except BaseException as error:  # noqa: BLE001 (a cold start shows it to the user)
                self.refuse(f"the script or its imports raise {type(error).__name__}")
        raise ImportError


kept: "list[object]" = []


def stand_by(observer_source: str, job: str, script: str, hide_gpus: bool) -> None:
    # In a virtualenv, site reads each .pth file twice.
    if not any(type(hook).__name__ == "Interpreter" for hook in sys.path_hooks):
        observing: dict[str, Any] = {}
        exec(observer_source, observing)  # noqa: S102
        hook: Any = Interpreter(observing, job, script, hide_gpus)
        sys.path_hooks.insert(0, hook)
