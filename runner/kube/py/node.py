"""Starts a job's command in a pod: lays out the code, installs the lock, and then becomes the command."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import shutil
import site
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path
from typing import Any

PAYLOAD = Path(__file__).parent
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def say(message: str) -> None:
    print("handcar:", message, file=sys.stderr, flush=True)


def unpack(code: Path) -> None:
    """The nodes share one copy, which a later attempt finds as it was left."""
    if code.exists():
        return
    staged = Path(tempfile.mkdtemp(prefix=".code-", dir=code.parent))
    staged.chmod(0o755)
    with tarfile.open(PAYLOAD / "code.tar.gz") as archive:
        # The archive is the user's own project, whose links stay as they are.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(staged)
    try:
        # With a file in it, the folder cannot be replaced by another node's.
        if not any(staged.iterdir()):
            (staged / ".handcar").touch()
        staged.rename(code)
    except OSError:
        shutil.rmtree(staged)
        if not code.exists():
            raise


def make_environment(prefix: Path, code: Path, local: list[dict[str, Any]]) -> None:
    """Make a virtualenv that sees the project's packages, and then the image's."""
    venv.create(prefix, symlinks=True, with_pip=not importlib.util.find_spec("pip"))
    packages = prefix / "lib" / f"python{VERSION}" / "site-packages"
    lines = []
    scripts = {
        entry.name: entry.value
        for distribution in importlib.metadata.distributions()
        for entry in distribution.entry_points
        if entry.group == "console_scripts"
    }
    for package in local:
        lines += [
            str(code / package["dir"] / root) for root in package.get("roots", [])
        ]
        scripts.update(package.get("entryPoints", {}).get("console_scripts", {}))
        if "name" in package:
            describe(package, packages)
    lines += [
        f"import site; site.addsitedir({folder!r})"
        for folder in [*site.getsitepackages(), site.getusersitepackages()]
    ]
    (packages / "handcar.pth").write_text("\n".join(lines) + "\n")
    # The image's own torchrun would start workers that miss the virtualenv's packages.
    for name, target in scripts.items():
        script = prefix / "bin" / name
        if not script.exists():
            script.write_text(
                f"#!{prefix}/bin/python\n"
                "import sys\n"
                "from importlib.metadata import EntryPoint\n"
                f"main = EntryPoint({name!r}, {target!r}, 'console_scripts').load()\n"
                "if __name__ == '__main__':\n"
                "    sys.exit(main())\n"
            )
            script.chmod(0o755)


def describe(package: dict[str, Any], packages: Path) -> None:
    """Have one of the project's packages count as installed."""
    name, version = package["name"], package.get("version", "0")
    info = packages / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    )
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items())
            for group, entries in package.get("entryPoints", {}).items()
        )
    )


def install(prefix: Path) -> None:
    requirements = PAYLOAD / "requirements.txt"
    count = len(requirements.read_text().splitlines())
    if count == 0:
        return
    say(f"installing the lock ({count} pinned) on Python {VERSION}")
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    options = ["--disable-pip-version-check", "--no-input", "--no-cache-dir"]
    # pip checks the hashes of all of a file's packages, or of none.
    for file, more in (PAYLOAD / "hashed.txt", ["--no-deps"]), (requirements, []):
        if file.read_text() and subprocess.call([*pip, *options, *more, "-r", file]):
            sys.exit("handcar: the locked packages could not be installed on this node")


def main(command: list[str]) -> None:
    launch = json.loads((PAYLOAD / "launch.json").read_text())
    env = os.environ
    output = Path(env["HANDCAR_OUTPUT"])
    output.mkdir(parents=True, exist_ok=True)
    code = output.parent / "code"
    unpack(code)
    (code / launch["dir"]).mkdir(parents=True, exist_ok=True)

    scratch = Path(tempfile.mkdtemp(prefix="handcar-"))
    prefix = scratch / "venv"
    make_environment(prefix, code, launch.get("local", []))
    install(prefix)

    os.chdir(code / launch["dir"])
    env["PWD"], env["VIRTUAL_ENV"] = os.getcwd(), str(prefix)
    env["PATH"] = str(prefix / "bin") + os.pathsep + env["PATH"]
    env.setdefault("PYTHONUNBUFFERED", "1")
    attempt = int(env.pop("HANDCAR_RESTARTS", "") or 0) + 1
    env["HANDCAR_ATTEMPT"] = str(attempt)
    resume_args = json.loads(env.pop("HANDCAR_RESUME_ARGS", "[]"))
    if attempt > 1:
        command += resume_args
    if "HANDCAR_FILLS" in env:
        Path(env.pop("HANDCAR_FILLS")).mkdir(exist_ok=True)
    if "HANDCAR_FUNCTION" in env:
        file = scratch / "function" / launch["function"]
        file.parent.mkdir()
        file.write_text(env.pop("HANDCAR_FUNCTION"), encoding="utf-8")
        command[command.index(file.name)] = str(file)
        paths = [os.getcwd(), env.get("PYTHONPATH", "")]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"handcar: cannot run {command[0]!r} in this image: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
