"""Compiles the handcar program, and has the wheel install it as a script."""

import shutil
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class ProgramHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if missing := [tool for tool in ("go", "make") if not shutil.which(tool)]:
            raise RuntimeError(
                "building Handcar needs Go, make and a C compiler; "
                f"not on PATH: {', '.join(missing)}"
            )
        subprocess.run(["make", "build"], cwd=self.root, check=True)
        build_data["shared_scripts"] = {"bin/handcar": "handcar"}
        build_data["pure_python"] = False
        # Any Python 3 will do, but the program is linked against this system's C library.
        build_data["tag"] = f"py3-none-{next(iter(platform_tags()))}"
