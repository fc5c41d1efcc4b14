"""Stands in for every console script, so that each runs with the job's own interpreter."""

import os
import sys


def launch(entry_points: "dict[str, str]", folders: "list[str]") -> None:
    name = os.path.basename(__file__)
    if name in entry_points:
        module, _, attributes = (
            entry_points[name].partition("[")[0].replace(" ", "").partition(":")
        )
        __import__(module)
        target = sys.modules[module]
        for attribute in attributes.split("."):
            target = getattr(target, attribute)
        # A process that multiprocessing spawns loads this file again, under another name.
        if __name__ == "__main__" and callable(target):
            sys.exit(target())
        return
    for folder in folders:
        path = os.path.join(folder, name)
        if os.path.exists(path):
            sys.path.insert(1, folder)  # a script may import its neighbours
            with open(path, "rb") as script:
                code = compile(script.read(), path, "exec")
            exec(code, globals())  # noqa: S102 (running the script is the point)
            return
    sys.exit(name + ": no such script in this job's environment")
