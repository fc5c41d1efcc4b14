"""Answers each line of its input, a question as in optuna.go, with the point to try next."""

import json
import math
import sys
import warnings
from typing import Any

import optuna


def answer(question: dict[str, Any]) -> list[float]:
    space = {
        str(i): optuna.distributions.CategoricalDistribution(range(choices))
        if choices
        else optuna.distributions.FloatDistribution(0, 1)
        for i, choices in enumerate(question["choices"])
    }
    results = question["results"] or []
    # TPE looks near the best tenth of the results. A stopped trial has shown less, and counts as half a result.
    halves = sum({"COMPLETE": 2, "PRUNED": 1}.get(r["state"], 0) for r in results)
    sampler = optuna.samplers.TPESampler(
        seed=question["seed"],
        n_startup_trials=5,
        gamma=lambda _: min(math.ceil(halves / 20), 25),
        # Modelled together, the parameters lead to a good region sooner, but then keep to one spot in it.
        multivariate=len(results) < 25,
        constant_liar=True,  # keeps a new point away from those that are still running
    )
    study = optuna.create_study(sampler=sampler)
    for result in results:
        complete, reports = result["state"] == "COMPLETE", result["reports"]
        study.add_trial(
            optuna.trial.create_trial(
                state=optuna.trial.TrialState[result["state"]],
                params=dict(zip(space, result["point"], strict=True)),
                distributions=space,
                value=result["loss"] if complete else None,
                intermediate_values={reports: result["loss"]} if reports else {},
            )
        )
    chosen = study.ask(space).params
    return [chosen[name] for name in space]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)
