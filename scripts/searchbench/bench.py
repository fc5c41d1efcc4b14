"""Trains the benchmark's models, an epoch for each line of input, and runs Optuna's own search on them."""

import json
import shelve
import sys
import warnings
from collections.abc import Iterator, MutableMapping
from contextlib import nullcontext
from itertools import islice
from typing import Any

import models
import optuna
from network import Setting

recorded: MutableMapping[str, list[float]]


def train(model: str, setting: Setting) -> Iterator[float]:
    """A setting always gives the same curve, so it is trained only to go beyond its recording."""
    key = json.dumps([model, setting], sort_keys=True)
    curve = recorded.get(key, [])
    yield from curve
    for loss in islice(models.train(model, setting), len(curve), None):
        recorded[key] = curve = [*curve, loss]
        yield loss


def suggest(trial: optuna.Trial, p: dict[str, Any]) -> float:
    log = p.get("log", False)
    if p.get("integer"):
        return float(trial.suggest_int(p["name"], p["min"], p["max"], log=log))
    return float(trial.suggest_float(p["name"], p["min"], p["max"], log=log))


def search_by_optuna(request: dict[str, Any]) -> int:
    """Returns the epochs that Optuna's default sampler and pruner spend, up to a little over the limit."""
    sampler = optuna.samplers.TPESampler(seed=request["seed"])
    study, spent = optuna.create_study(sampler=sampler), 0
    while spent <= request["limit"]:
        trial = study.ask()
        setting = {p["name"]: suggest(trial, p) for p in request["parameters"]}
        for epoch, loss in enumerate(train(request["model"], setting), 1):
            spent += 1
            trial.report(loss, epoch)
            if epoch == request["epochs"]:
                if loss <= request["target"]:
                    return spent
                study.tell(trial, loss)
                break
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
    return spent


def main() -> None:
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    training: Iterator[float] = iter(())
    for request in map(json.loads, sys.stdin):
        if "target" in request:
            print(search_by_optuna(request), flush=True)
            continue
        if "setting" in request:
            setting = {name: float(text) for name, text in request["setting"].items()}
            training = train(request["model"], setting)
        print(next(training), flush=True)


if __name__ == "__main__":
    with shelve.open(sys.argv[1]) if sys.argv[1:] else nullcontext({}) as recorded:
        main()
