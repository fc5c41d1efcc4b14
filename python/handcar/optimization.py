"""The arguments of optimize() as an OptimizationJob manifest, and a sweep's record as Kubeflow's types."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from kubeflow.optimizer.types import search_types
from kubeflow.optimizer.types.algorithm_types import (
    BaseAlgorithm,
    GridSearch,
    RandomSearch,
)
from kubeflow.optimizer.types.optimization_types import (
    Direction,
    Objective,
    OptimizationJob,
    Trial,
    TrialConfig,
)
from kubeflow.trainer.types import types

from handcar import function, manifest, records
from handcar.records import Record


@dataclass
class BayesianSearch(RandomSearch):
    """Chooses each trial from the results so far, as `--search bayes` does. Only Handcar has it."""

    stop_early: bool = False
    first_rung: int | None = None

    @property
    def algorithm_name(self) -> str:
        return "bayes"


def documents(
    template: types.TrainJobTemplate,
    runtime: types.Runtime,
    search_space: dict[str, Any],
    config: TrialConfig,
    objectives: list[Objective],
    algorithm: BaseAlgorithm,
) -> list[Record]:
    """Returns the OptimizationJob, and its Secrets."""
    trainer = template.trainer
    if not search_space:
        raise ValueError("Search space must be set.")
    if not isinstance(trainer, types.CustomTrainer):
        raise ValueError(  # noqa: TRY004
            f"A trial is a function with arguments; use CustomTrainer, not {type(trainer).__name__}"
        )
    fixed = {
        k: v for k, v in (trainer.func_args or {}).items() if k not in search_space
    }
    trainer = dataclasses.replace(trainer, func_args=fixed)
    job, *secrets = manifest.documents({}, runtime, template.initializer, trainer)
    name = job["metadata"].pop("name")
    # As under Katib, the function gets each value as a string.
    job["metadata"]["annotations"]["handcar.dev/function"] = function.program(
        trainer.func, fixed, {key: _variable(key) for key in search_space}
    )
    search, notes = _algorithm(algorithm)
    notes |= {
        "use": "best",  # Katib's default
        "other-metrics": "\n".join(other.metric for other in objectives[1:]),
        "max-failures": config.max_failed_trials,
    }
    annotations = {
        f"handcar.dev/{key}": str(value)
        for key, value in notes.items()
        if value not in (None, "")
    }
    first = objectives[0]
    spec = {
        "objectives": [{"metric": first.metric, "direction": first.direction.value}],
        "searchAlgorithm": search,
        "numTrials": config.num_trials,
        "parallelTrials": min(config.parallel_trials, config.num_trials),
        "parameters": [_parameter(*item) for item in search_space.items()],
        "trainJobTemplate": {"metadata": job["metadata"], "spec": job["spec"]},
    }
    metadata = {"name": name, "annotations": annotations}
    own = {"kind": "OptimizationJob", "metadata": metadata, "spec": spec}
    return [job | own, *secrets]


def _variable(name: str) -> str:
    return "KUBEFLOW_TRAINER_OPT_" + name.upper().replace(".", "_").replace("-", "_")


def _algorithm(algorithm: object) -> tuple[Record, Record]:
    """Returns spec.searchAlgorithm, and the annotations for what that cannot say."""
    if isinstance(algorithm, GridSearch):
        return {"grid": {}}, {}
    if not isinstance(algorithm, RandomSearch):
        raise ValueError(  # noqa: TRY004
            f"{algorithm!r} is not an algorithm; use GridSearch(), RandomSearch() or BayesianSearch()"
        )
    notes: Record = {}
    if isinstance(algorithm, BayesianSearch):
        notes = {
            "search": "bayes",
            "stop-early": algorithm.stop_early,
            "first-rung": algorithm.first_rung,
        }
    return {"random": {"seed": algorithm.random_state}}, notes


def _parameter(name: str, given: Any) -> Record:
    space = getattr(given, "feasible_space", None)
    if space is None:
        raise ValueError(
            f"search_space[{name!r}] is a {type(given).__name__}; use Search.uniform, Search.loguniform or Search.choice"
        )
    if space.list is not None:
        return {"name": name, "searchSpace": {"categorical": {"choices": space.list}}}
    span = {"min": space.min, "max": space.max}
    return {"name": name, "searchSpace": {space.distribution: span}}


def status(sweep: Record) -> str:
    counts = sweep["counts"]
    if sweep["finished"]:
        return "Failed" if sweep.get("failed") or not sweep["winner"] else "Complete"
    has_begun = set(counts) - {"Queued", "Preparing", "Suspended"}
    return "Running" if has_begun else "Created"


def metric_names(sweep: Record) -> list[str]:
    return [sweep["objective"]["metric"], *sweep["objective"].get("others", [])]


def job(sweep: Record, trials: list[Trial]) -> OptimizationJob:
    direction = Direction(sweep["objective"]["direction"])
    return OptimizationJob(
        name=sweep["name"],
        search_space={p["name"]: _search_space(p) for p in sweep["parameters"]},
        objectives=[Objective(name, direction) for name in metric_names(sweep)],
        algorithm=_algorithm_of(sweep),
        trial_config=TrialConfig(
            sweep["numTrials"],
            sweep.get("parallelTrials") or sweep["numTrials"],
            sweep.get("maxFailures"),
        ),
        trials=trials,
        creation_timestamp=records.parse_time(sweep["createdAt"]),
        status=status(sweep),
    )


def _algorithm_of(sweep: Record) -> GridSearch | RandomSearch:
    if sweep["algorithm"] == "bayes":
        first_rung = sweep.get("stopEarly", {}).get("firstRung")
        return BayesianSearch(sweep["seed"], "stopEarly" in sweep, first_rung)
    return GridSearch() if sweep["algorithm"] == "grid" else RandomSearch(sweep["seed"])


def _search_space(
    parameter: Record,
) -> search_types.CategoricalSearchSpace | search_types.ContinuousSearchSpace:
    if "choices" in parameter:
        return search_types.CategoricalSearchSpace(parameter["choices"])
    kinds = search_types.Distribution
    # Only a normal distribution, from a W&B file, has no ends.
    return search_types.ContinuousSearchSpace(
        float(parameter.get("min", "-inf")),
        float(parameter.get("max", "inf")),
        kinds.LOG_UNIFORM if parameter.get("log") else kinds.UNIFORM,
    )
