"""An online run's folder. W&B writes the same file either way, so this one is made offline and then moved."""

import os
import pathlib
import shutil
import sys
import tempfile

del os.environ["HANDCAR_STATUS_FILE"]  # so that only the moved file can be found

import own_readers
import wandb

project = pathlib.Path.cwd()
os.chdir(tempfile.mkdtemp(dir=os.path.dirname(sys.argv[1])))
with wandb.init(config={"lr": 0.01}) as run:
    for step in range(300):
        run.log({"loss": 1 / (step + 1)})
own_readers.save(own_readers.wandb())

(offline,) = pathlib.Path("wandb").glob("offline-run-*")
online = project / "wandb" / offline.name.removeprefix("offline-")
shutil.copytree(offline, online, symlinks=True)
(project / "wandb/latest-run").symlink_to(online.name)
