"""An offline run of W&B, long enough to fill many blocks."""

import numpy
import own_readers
import wandb

with wandb.init(config={"lr": 0.01, "opt": {"name": "adam"}}) as run:
    for step in range(500):
        run.log({"loss": 1 / (step + 1), "val": {"acc": step / 500}}, step=2 * step)
    picture = wandb.Image(numpy.zeros((4, 4, 3), "uint8"), caption="dark")
    run.log({"loss": float("nan"), "sample": picture}, step=1000)
    run.summary["best"] = 0.9

own_readers.save(own_readers.wandb() | {"best": [[998, 0.9]]})
