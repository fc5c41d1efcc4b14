"""Loaded at start-up in a job's virtualenv: adds the shared packages, looks after their bytecode,
and watches for the imports that have hooks."""

import marshal
import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The same objects as importlib's, which is not yet imported and would cost a millisecond.
machinery = sys.modules["_frozen_importlib_external"]
Loader = machinery.SourceFileLoader

started = False


def keep_bytecode(
    shared: "tuple[str, ...]", base: "tuple[str, ...]", mirror: str
) -> None:
    """Cache the bytecode of shared packages even where that is turned off, and never inside the base."""
    compile_source, get_data, set_data = (
        Loader.source_to_code,
        Loader.get_data,
        Loader.set_data,
    )
    importing = Loader.get_code.__code__

    def is_base_bytecode(path: object) -> bool:
        return isinstance(path, str) and path.endswith(".pyc") and path.startswith(base)

    def read(self: object, path: str) -> object:
        return get_data(
            self,
            mirror + path
            if is_base_bytecode(path) and os.path.exists(mirror + path)
            else path,
        )

    def write(self: object, path: str, data: bytes, **options: int) -> None:
        set_data(
            self, mirror + path if is_base_bytecode(path) else path, data, **options
        )

    def compile_and_keep(
        self: object, data: bytes, path: str, *args: object, **options: int
    ) -> object:
        code = compile_source(self, data, path, *args, **options)
        # Tools that instrument code call this too, with other source than the file's.
        plain_import = sys._getframe(1).f_code is importing and type(self) is Loader
        if (
            sys.dont_write_bytecode
            and plain_import
            and str(path).startswith(shared + base)
        ):
            header = (0, int(os.stat(path).st_mtime), len(data))  # PEP 552
            stamp = b"".join(
                (number & 0xFFFFFFFF).to_bytes(4, "little") for number in header
            )
            write(
                self,
                machinery.cache_from_source(path),
                machinery.MAGIC_NUMBER + stamp + marshal.dumps(code),
            )
        return code

    Loader.source_to_code = compile_and_keep
    if base:
        Loader.get_data, Loader.set_data = read, write


def add_site(folder: str, moved: "list[tuple[str, str]]") -> None:
    """Add a site-packages whose editable installs lead to the job's copies of their folders."""

    def move(value: object) -> object:
        if isinstance(value, (list, set)):
            return type(value)(map(move, value))
        for old, new in moved:
            if isinstance(value, str) and (value + "/").startswith(old + "/"):
                return new + value[len(old) :]
        return value

    # site drops a line of a .pth file whose folder is gone, so each is moved before that check.
    makepath, finders = site.makepath, list(sys.meta_path)
    site.makepath = lambda *paths: makepath(str(move(os.path.join(*paths))))
    try:
        site.addsitedir(folder)
    finally:
        site.makepath = makepath
    # Other editable installs add a finder, with a table from modules to paths.
    for finder in sys.meta_path:
        if finder not in finders:
            for owner in (finder, sys.modules.get(finder.__module__)):
                for name, table in getattr(owner, "__dict__", {}).items():
                    if isinstance(table, dict) and not name.startswith("__"):
                        table.update({key: move(table[key]) for key in table})


class HandcarWatcher:
    """Finds each hook's module, and loads it once a module that it watches is imported. See Hook in layers.go."""

    def __init__(self, hooks: "list[tuple[str, str, tuple[str, ...]]]") -> None:
        self.hooks = {hook for hook, _, _ in hooks}
        self.watched = {
            name: (hook, args) for hook, names, args in hooks for name in names.split()
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name in self.watched:
            hook, args = self.watched[name]
            return __import__(hook).find_and_amend(name, path, self, *args)
        if name in self.hooks:
            file = os.path.join(os.path.dirname(__file__), name + ".py")
            return machinery.spec_from_file_location(name, file)
        return None


def start(
    paths: "list[tuple[str, bool]]",
    shared: "tuple[str, ...]",
    base: "tuple[str, ...]",
    mirror: str,
    moved: "list[tuple[str, str]]",
    hooks: "list[tuple[str, str, tuple[str, ...]]]",
) -> None:
    # In a virtualenv, site reads each .pth file twice.
    global started
    if started:
        return
    started = True
    keep_bytecode(shared, base, mirror)
    for path, is_site in paths:
        if is_site and moved:
            add_site(path, moved)
        elif is_site:
            site.addsitedir(path)
        else:
            sys.path.append(path)
    if hooks:
        sys.meta_path.insert(0, HandcarWatcher(hooks))
