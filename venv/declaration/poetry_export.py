"""Print what a Poetry project asks for as JSON, with the source of each package.

`poetry export` lists sources apart from packages, which would let a public package stand in for a private one.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cleo.io.null_io import NullIO
from packaging.utils import canonicalize_name
from poetry.core.constraints.version import Version
from poetry.factory import Factory
from poetry.installation.executor import Executor
from poetry.installation.installer import Installer
from poetry.repositories.installed_repository import InstalledRepository
from poetry.utils.env import NullEnv
from poetry.utils.password_manager import PasswordManager


def describe(dependency: Any) -> dict[str, Any]:
    entry = {"name": dependency.name, "extras": sorted(dependency.extras)}
    line = dependency.to_pep_508(with_extras=False, resolved=True)
    line, _, marker = line.partition(" ; ")
    if dependency.is_file() or dependency.is_directory():
        entry["path"] = str(dependency.full_path)
    elif dependency.is_vcs() or dependency.is_url():
        entry["url"] = line.partition(" @ ")[2].strip()
    else:
        entry["specifier"] = line.partition("(")[2].rstrip(") ")
        entry["index"] = dependency.source_name
    return {**entry, "marker": marker}


class Target(NullEnv):
    """The job's Python, as markers see it."""

    def __init__(self, python: str, for_linux: bool) -> None:
        super().__init__()
        self.differences: dict[str, Any] = {
            "python_full_version": python,
            "implementation_version": python,
            "python_version": python.rpartition(".")[0],
            "version_info": tuple(map(int, python.split("."))),
        }
        if for_linux:
            self.differences.update(
                sys_platform="linux", platform_system="Linux", platform_machine="x86_64"
            )

    def get_marker_env(self) -> Any:
        return {**super().get_marker_env(), **self.differences}


class Recorder(Executor):
    """Notes what `poetry install` would install."""

    def execute(self, operations: list[Any]) -> int:
        self.packages = [
            operation.package
            for operation in operations
            if operation.job_type == "install" and not operation.skipped
        ]
        return 0


def locked(
    poetry: Any, target: Target, groups: set[Any], extras: set[Any]
) -> Iterator[dict[str, Any]]:
    recorder = Recorder(
        target, poetry.pool, poetry.config, NullIO(), disable_cache=True
    )
    Installer(
        NullIO(),
        target,
        poetry.package,
        poetry.locker,
        poetry.pool,
        poetry.config,
        installed=InstalledRepository(),
        executor=recorder,
    ).only_groups(groups).extras(list(extras)).run()
    for package in recorder.packages:
        entry = {**describe(package.to_dependency()), "marker": "", "extras": []}
        if "specifier" in entry:
            entry["specifier"] = f"=={package.version}"
            entry["index"] = package.source_reference
        hashes = [file["hash"].partition(":") for file in package.files]
        entry["hashes"] = [digest for kind, _, digest in hashes if kind == "sha256"]
        yield entry
    # Poetry 1.1 left setuptools out of its locks, since every virtualenv had it. This is one of that time.
    lock = poetry.locker.lock_data
    names = [package["name"] for package in lock["package"]]
    version = lock["metadata"].get("lock-version", "1.0")
    if version.startswith("1.") and "setuptools" not in names:
        yield {"name": "setuptools", "specifier": "<69"}


def declared(
    poetry: Any, groups: set[str], extras: set[Any]
) -> Iterator[dict[str, Any]]:
    root = poetry.package.with_dependency_groups(groups, only=True)
    for dependency in root.all_requires:
        if not dependency.is_optional() or extras & set(dependency.in_extras):
            dependency.marker = dependency.marker.without_extras()
            yield describe(dependency)


def indexes(poetry: Any, searched: bool) -> Iterator[dict[str, Any]]:
    passwords = PasswordManager(poetry.config)
    for repository in poetry.pool.all_repositories:
        entry = {
            "name": repository.name,
            "searched": searched and repository in poetry.pool.repositories,
        }
        if repository.name.lower() != "pypi":
            entry["url"] = repository.url
            login = passwords.get_http_auth(repository.name)
            if login and login.username:
                entry["username"], entry["password"] = login.username, login.password
        yield entry


def export(question: dict[str, Any]) -> dict[str, Any]:
    poetry = Factory().create_poetry(Path(question["dir"]), disable_plugins=True)
    package, is_locked = poetry.package, poetry.locker.is_locked()
    if is_locked and not poetry.locker.is_fresh():
        raise ValueError(
            "it is older than a change to pyproject.toml; run `poetry lock`"
        )
    if not package.python_constraint.allows(Version.parse(question["python"])):
        raise ValueError(
            f"the project needs Python {package.python_versions}, not {question['python']}; choose one with --python"
        )
    extras = {canonicalize_name(name) for name in question["extras"] or []}
    groups: set[str] = {canonicalize_name(name) for name in question["groups"] or []}
    for flag, asked, known in (
        ("--extra", extras, set(package.extras)),
        ("--group", groups, package.dependency_group_names(include_optional=True)),
    ):
        if asked - known:
            raise ValueError(
                f"{flag} {min(asked - known)} is not in pyproject.toml, which has: {', '.join(sorted(known)) or 'none'}"
            )
    groups |= package.dependency_group_names(include_optional=False) - {"dev"}
    target = Target(question["python"], question["forLinux"])
    return {
        "locked": is_locked,
        "requirements": list(
            locked(poetry, target, groups, extras)
            if is_locked
            else declared(poetry, groups, extras)
        ),
        "indexes": list(indexes(poetry, searched=not is_locked)),
    }


try:
    print(json.dumps(export(json.loads(sys.argv[1]))))
except Exception as error:  # noqa: BLE001 (Poetry's errors have no common base)
    sys.exit(f"error: {error}")
