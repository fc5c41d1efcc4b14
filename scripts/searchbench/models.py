"""Trains the benchmark's models, an epoch for each line of input, and runs Optuna's own search on them."""

import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import optuna
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

Setting = dict[str, float]


@cache
def split(name: str) -> list[Any]:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    x = x / 16 if name == "digits" else StandardScaler().fit_transform(x)
    return list(train_test_split(x, y, test_size=0.3, random_state=0))


def network(setting: Setting) -> dict[str, Any]:
    return {
        "hidden_layer_sizes": [int(setting["width"])],
        "batch_size": int(setting["batch"]),
        "learning_rate_init": setting["lr"],
        "alpha": setting["decay"],
        "random_state": np.random.RandomState(0),
    }


def classifier(setting: Setting) -> Iterator[float]:
    """A network on the Wisconsin breast cancer data, trained by SGD with momentum."""
    x, x_held, y, y_held = split("breast_cancer")
    model = MLPClassifier(solver="sgd", **network(setting))
    while True:
        model.partial_fit(x, y, classes=[0, 1])
        yield log_loss(y_held, model.predict_proba(x_held))


def autoencoder(setting: Setting) -> Iterator[float]:
    """A network that removes noise from handwritten digits, trained by Adam."""
    x, x_held, _, _ = split("digits")
    noise = np.random.default_rng(0)
    noisy_held = x_held + noise.normal(0, 0.3, x_held.shape)
    model = MLPRegressor(**network(setting))
    while True:
        model.partial_fit(x + noise.normal(0, 0.3, x.shape), x)
        yield np.mean((model.predict(noisy_held) - x_held) ** 2)


def boosting(setting: Setting) -> Iterator[float]:
    """Gradient-boosted trees on the diabetes data. An epoch is two trees."""
    x, x_held, y, y_held = split("diabetes")
    model = GradientBoostingRegressor(
        learning_rate=setting["lr"],
        max_depth=int(setting["depth"]),
        min_samples_leaf=int(setting["leaf"]),
        subsample=setting["subsample"],
        n_estimators=0,
        warm_start=True,
        random_state=0,
    )
    while True:
        model.n_estimators += 2
        yield np.mean((model.fit(x, y).predict(x_held) - y_held) ** 2)


MODELS: dict[str, Callable[[Setting], Iterator[float]]] = {
    model.__name__: model for model in (classifier, autoencoder, boosting)
}


def train(model: str, setting: Setting) -> Iterator[float]:
    try:
        yield from map(float, MODELS[model](setting))
    except ValueError:  # scikit-learn refuses weights that have diverged
        while True:
            yield math.nan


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
    main()
