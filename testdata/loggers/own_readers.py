"""What each logger's own code reads from its files, as {name: [[step, value], ...]}."""

import csv
import glob
import json
import struct
import sys


def tensorboard(folder, prefix=""):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(folder, size_guidance={"scalars": 0}).Reload()
    tags = events.Tags()["scalars"]
    return {prefix + t: [[e.step, e.value] for e in events.Scalars(t)] for t in tags}


def table(path):
    curves = {}
    with open(path) as file:
        for row in csv.DictReader(file):
            step = int(row.pop("step"))
            for name, cell in row.items():
                if cell:
                    curves.setdefault(name, []).append([step, float(cell)])
    return curves


def mlflow(run_id, prefix=""):
    from mlflow import MlflowClient

    client = MlflowClient()
    return {
        prefix + name: sorted(
            [m.step, m.value] for m in client.get_metric_history(run_id, name)
        )
        for name in client.get_run(run_id).data.metrics
    }


def wandb():
    """W&B's Python has its records, but no longer a reader of the blocks around them."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = glob.glob("wandb/offline-run-*/*.wandb")
    with open(path, "rb") as file:
        data = file.read()
    curves, at, record = {}, 7, b""
    while at < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if -at % 32768 < 7:
            at += -at % 32768
        if kind in (1, 4):
            history, record = Record.FromString(record).history, b""
            for item in history.item:
                name = item.key or ".".join(item.nested_key)
                if not name.startswith(("_", "sample")):
                    point = [history.step.num, json.loads(item.value_json)]
                    curves.setdefault(name, []).append(point)
    return curves


def save(curves):
    """Values go as text, since JSON has no NaN."""
    with open(sys.argv[1], "w") as file:
        json.dump(
            {
                name: [{"step": step, "value": str(value)} for step, value in points]
                for name, points in curves.items()
            },
            file,
        )
