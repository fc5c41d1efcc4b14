"""Calls the handcar program, and turns its exit codes into exceptions."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

FAILED, BAD_INPUT, TIMED_OUT = 1, 2, 124


class RefusedError(ValueError, RuntimeError):
    """Bad input. Kubeflow raises ValueError for what its client refuses, and RuntimeError for what its cluster does."""


@cache
def program() -> str:
    """Prefers the program installed with this package, since a notebook's kernel may not have it on PATH."""
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("handcar") or []:
            if file.name == "handcar" and (found := shutil.which(str(file.locate()))):
                return found
    if found := shutil.which("handcar"):
        return str(Path(found).absolute())
    raise RuntimeError(
        "the handcar program is not on PATH; install Handcar's wheel, or run `make install`"
    )


def run(
    args: Sequence[str], stdin: str = "", folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program(), *args],
        input=stdin,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def read(
    args: Sequence[str],
    stdin: str = "",
    folder: Path | None = None,
    operands: Sequence[str] = (),
) -> Any:
    """Returns the JSON that a command prints. None of the operands is taken for a flag."""
    last = ["--", *operands] if operands else []
    result = run([*args, "-o", "json", *last], stdin, folder)
    check(result.returncode, result.stderr)
    return json.loads(result.stdout)


def lines(args: Sequence[str]) -> Iterator[str]:
    """Yields a command's lines as they come. A progress bar's carriage return ends a line too."""
    with subprocess.Popen(
        [program(), *args],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                yield line.removesuffix("\n")
            _, remarks = process.communicate()
        finally:
            process.kill()  # for a caller that stops early
    check(process.returncode, remarks)


def check(code: int, remarks: str) -> None:
    if code != 0:
        error = RefusedError if code == BAD_INPUT else RuntimeError
        raise error(
            remarks.strip().removeprefix("handcar: ")
            or f"handcar exited with code {code}"
        )
