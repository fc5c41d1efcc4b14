"""Prints one metric and reports another, for Hydra's --multirun."""

import json
import os

import hydra


@hydra.main(version_base=None)
def main(config):
    for epoch in (1, 2):
        print(f"epoch {epoch} loss={config.lr / epoch}")
        with open(os.environ["HANDCAR_METRICS"], "a") as file:
            print(json.dumps({"acc": config.lr * epoch}), file=file)


main()
