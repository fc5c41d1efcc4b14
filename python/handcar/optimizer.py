"""Kubeflow's OptimizerClient over Handcar's sweeps."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import kubeflow.optimizer
from kubeflow.optimizer.backends.base import RuntimeBackend
from kubeflow.optimizer.types.algorithm_types import BaseAlgorithm, RandomSearch
from kubeflow.optimizer.types.optimization_types import (
    Metric,
    Objective,
    OptimizationJob,
    Result,
    Trial,
    TrialConfig,
)
from kubeflow.trainer import KubernetesBackendConfig, LocalProcessBackendConfig
from kubeflow.trainer.constants import constants
from kubeflow.trainer.types import types

from handcar import cli, function, optimization, records
from handcar.backend import HandcarBackend
from handcar.client import _namespace
from handcar.optimization import BayesianSearch
from handcar.records import Record

__all__ = ["BayesianSearch", "OptimizerClient"]

_STATUSES = ["Created", "Running", "Complete", "Failed"]


class OptimizerClient(kubeflow.optimizer.OptimizerClient):
    """Runs each OptimizationJob as a sweep. It outlives the interpreter, and `handcar sweep list` shows it.

    `KubernetesBackendConfig(namespace=...)` chooses a namespace, and `on` another machine, as `--on` does.
    """

    def __init__(
        self,
        backend_config: KubernetesBackendConfig
        | LocalProcessBackendConfig
        | None = None,
        *,
        on: str = "local",
    ) -> None:
        # The base class would connect to a cluster. All of its methods delegate to this attribute.
        self.backend = SweepBackend(_namespace(backend_config), on)  # type: ignore[assignment]


class SweepBackend(RuntimeBackend):
    """Kubeflow's optimizer backend, as calls of the handcar program."""

    def __init__(self, namespace: str, on: str) -> None:
        self._jobs = HandcarBackend(namespace, on)
        self._where = [f"--on={on}", "-n", namespace]

    def optimize(
        self,
        trial_template: types.TrainJobTemplate,
        *,
        search_space: dict[str, Any],
        trial_config: TrialConfig | None = None,
        objectives: list[Objective] | None = None,
        algorithm: BaseAlgorithm | None = None,
    ) -> str:
        runtime = trial_template.runtime or constants.DEFAULT_TRAINING_RUNTIME
        objects = optimization.documents(
            trial_template,
            self._jobs.get_runtime(runtime) if isinstance(runtime, str) else runtime,
            search_space,
            trial_config or TrialConfig(),
            objectives or [Objective()],
            algorithm or RandomSearch(),
        )
        command = ["run", *self._where, "-d", "-f", "-"]
        sweep = cli.read(command, json.dumps(objects), function.script_folder())
        return str(sweep["name"])

    def list_jobs(self) -> list[OptimizationJob]:
        sweeps = cli.read(["sweep", "list", *self._where])
        return [self.get_job(sweep["name"]) for sweep in sweeps]

    def get_job(self, name: str) -> OptimizationJob:
        return self._job(self._ranking(name))

    def get_job_logs(
        self, name: str, trial_name: str | None = None, follow: bool = False
    ) -> Iterator[str]:
        """Without a trial's name, yields those of the best trial, or else of the first."""
        leader = self._ranking(name)["trials"][0]["name"]
        yield from self._jobs.get_job_logs(trial_name or leader, follow)

    def get_best_results(self, name: str) -> Result | None:
        sweep = self._ranking(name)
        if (winner := sweep["winner"]) is None:
            return None
        return Result(winner["parameters"], self._metrics(sweep)[winner["name"]])

    def wait_for_job_status(
        self,
        name: str,
        status: set[str] = {"Complete"},  # noqa: B006
        timeout: float = 3600,
        polling_interval: float = 2,
        callbacks: list[Callable[[OptimizationJob], None]] | None = None,
    ) -> OptimizationJob:
        """Returns as soon as the sweep has a status, or has passed it."""
        if not status or not set(status) <= set(_STATUSES):
            raise ValueError(
                f"Expected status {status} must be a subset of {set(_STATUSES)}"
            )
        deadline = time.monotonic() + timeout
        while True:
            sweep = self._ranking(name)
            now = optimization.status(sweep)
            reached = {now, *_STATUSES[: min(_STATUSES.index(now), 2)]} & set(status)
            job = self._job(sweep) if callbacks or reached else None
            for callback in callbacks or []:
                callback(job)  # type: ignore[arg-type]
            if now == "Failed" and now not in status:
                why = sweep.get("ended", "no trial completed with a finite objective")
                raise RuntimeError(f"OptimizationJob {name} is Failed, since {why}")
            if job and reached:
                return job
            if now == "Complete":
                raise RuntimeError(f"OptimizationJob {name} is Complete")
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(
                    f"Timeout waiting for OptimizationJob {name} to reach status: {status}"
                )
            time.sleep(min(polling_interval, left))

    def get_job_events(self, name: str) -> list[types.Event]:
        trials = {trial["name"] for trial in self._ranking(name)["trials"]}
        events = [
            records.event(record["job"], record)
            for record in cli.read(["events", *self._where, "-l", f"sweep={name}"])
            if record["job"] in trials
        ]
        for event in events:
            event.involved_object_kind = "Trial"
        return events

    def delete_job(self, name: str) -> None:
        result = cli.run(["sweep", "delete", *self._where, "--", name])
        cli.check(result.returncode, result.stderr)

    def _ranking(self, name: str, *flags: str) -> Record:
        command = ["sweep", "rank", *self._where, *flags]
        ranking: Record = cli.read(command, operands=[name])
        return ranking

    def _job(self, sweep: Record) -> OptimizationJob:
        labelled = self._jobs.select_jobs(["-l", f"sweep={sweep['name']}"])
        jobs, metrics = {job.name: job for job in labelled}, self._metrics(sweep)
        trials = [
            Trial(name, trial["parameters"], jobs[name], metrics[name])
            for trial in sorted(sweep["trials"], key=lambda trial: trial["number"])
            # It may have been deleted since the ranking was read.
            if (name := trial["name"]) in jobs
        ]
        return optimization.job(sweep, trials)

    def _metrics(self, sweep: Record) -> dict[str, list[Metric]]:
        """Sums up, for each trial, those of the sweep's metrics that it has reported."""
        others = optimization.metric_names(sweep)[1:]
        rankings = [self._ranking(sweep["name"], f"--metric={name}") for name in others]
        metrics = defaultdict(list)
        for ranking in [sweep, *rankings]:
            for trial in ranking["trials"]:
                if reported := trial.get("reported"):
                    ends = [reported[end] for end in ("lowest", "highest", "last")]
                    texts = [str(float(end)) for end in ends]
                    metrics[trial["name"]].append(Metric(reported["name"], *texts))
        return metrics
