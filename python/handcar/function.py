"""A training function as a program of its own."""

import __future__

import ast
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def file_name(func: Callable[..., Any]) -> str:
    """The hyphen keeps the file from hiding a module that the function imports."""
    return f"function-{func.__name__}.py"


def program(
    func: Callable[..., Any],
    arguments: dict[str, Any] | None,
    from_variables: dict[str, str] | None = None,
) -> str:
    """Returns the function's source, and a call of it with these keyword arguments.

    Those in from_variables get the text of the environment variable named there.
    """
    source = _source(func)
    if source[0].isspace():
        source = (
            "if True:\n" + source
        )  # dedenting would change its multi-line strings too
    if func.__code__.co_flags & __future__.annotations.compiler_flag:
        source = "from __future__ import annotations\n" + source
    for name, value in (arguments or {}).items():
        _check_literal(name, value)
    entries = [f"{name!r}: {value!r}" for name, value in (arguments or {}).items()]
    for name, variable in (from_variables or {}).items():
        entries.append(f"{name!r}: __import__('os').environ[{variable!r}]")
    keywords = "**{" + ", ".join(entries) + "}" if entries else ""
    # The guard lets multiprocessing's workers import the file.
    return f'{source}\n\nif __name__ == "__main__":\n    {func.__name__}({keywords})\n'


def _source(func: Callable[..., Any]) -> str:
    returns_at_once = inspect.iscoroutinefunction(func) or inspect.isgeneratorfunction(
        func
    )
    if (
        not inspect.isfunction(func)
        or not func.__name__.isidentifier()
        or returns_at_once
    ):
        raise ValueError(
            f"Training function must be a plain function made with def, got {func!r}"
        )
    try:
        return inspect.getsource(func)
    except OSError as error:
        raise ValueError(
            f"Python keeps no source for {func.__name__}; define it in a file or a notebook cell"
        ) from error


def _check_literal(name: str, value: object) -> None:
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise ValueError(
            f"func_args[{name!r}] is a {type(value).__name__} that cannot be written as a Python literal; "
            "pass strings, finite numbers, booleans and None, or lists, tuples, sets and dicts of them"
        ) from None


def script_folder() -> Path | None:
    """Returns the folder of the running script. A notebook has none: its folder is the current one."""
    main = sys.modules["__main__"]
    script = Path(getattr(main, "__file__", ""))
    if (
        script.suffix == ".py"
        and getattr(main, "__spec__", None) is None
        and script.is_file()
    ):
        return script.resolve().parent
    return None
