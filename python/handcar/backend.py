"""The Kubeflow SDK's RuntimeBackend, as calls of the handcar program."""

import json
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kubeflow.trainer.backends.base import RuntimeBackend
from kubeflow.trainer.backends.kubernetes.backend import KubernetesBackend
from kubeflow.trainer.constants import constants
from kubeflow.trainer.types import types

from handcar import cli, function, manifest, records
from handcar.records import Record
from handcar.results import MetricPoint

_WAITABLE = {"Created", "Running", "Complete", "Failed"}

# PyTorch's CUDA build is gigabytes, which Kubeflow's ten minutes may not cover.
_INSTALL_TIMEOUT = 3600


class HandcarBackend(RuntimeBackend):
    """Holds no state but its namespace and its machine, so threads may share it."""

    def __init__(self, namespace: str, on: str = "local") -> None:
        self.namespace = namespace
        self._on = f"--on={on}"

    def list_runtimes(self) -> list[types.Runtime]:
        by_name: dict[str, Record] = {}
        for record in self._runtimes().values():
            by_name.setdefault(record["name"], record)  # the namespace's own come first
        return [records.runtime(record) for record in by_name.values()]

    def get_runtime(self, name: str) -> types.Runtime:
        return records.runtime(cli.read(["runtime", "get", self._id(name)]))

    def get_runtime_packages(self, runtime: types.Runtime) -> None:
        """Prints what a job finds installed. The environment that this builds is the one that train() uses."""
        if runtime.trainer.trainer_type == types.TrainerType.BUILTIN_TRAINER:
            raise ValueError("Cannot get Runtime packages for BuiltinTrainer")
        # So little of the machine that it seldom waits behind other jobs.
        least = {"cpu": "1m", "gpu": 0}
        probe = types.CustomTrainer(
            _print_packages, num_nodes=1, resources_per_node=least
        )
        name = self._submit(runtime, None, probe, [])["name"]
        try:
            self.wait_for_job_status(name, timeout=_INSTALL_TIMEOUT)
            print("\n".join(self.get_job_logs(name)))
        finally:
            self.delete_job(name)

    def train(
        self,
        runtime: str | types.Runtime | None = None,
        initializer: types.Initializer | None = None,
        trainer: manifest.Trainer | None = None,
        options: list[Any] | None = None,
    ) -> str:
        runtime = runtime or constants.DEFAULT_TRAINING_RUNTIME
        record = self._submit(runtime, initializer, trainer, options or [])
        for notice in record.get("notices", []):
            warnings.warn(notice, stacklevel=3)
        return str(record["name"])

    def _submit(
        self,
        runtime: str | types.Runtime,
        initializer: types.Initializer | None,
        trainer: manifest.Trainer | None,
        options: list[Any],
    ) -> Record:
        command, folder = ["run", self._on, "-d", "-n", self.namespace, "-f", "-"], None
        if isinstance(trainer, types.CustomTrainer):
            folder = function.script_folder()
        elif isinstance(runtime, str):
            runtime = self.get_runtime(runtime)
        if isinstance(runtime, str):
            # Handcar checks a function's runtime itself, which spares a process.
            command += ["--runtime", runtime]
        job = manifest.from_options(options, trainer, self)
        objects = manifest.documents(job, runtime, initializer, trainer)
        record: Record = cli.read(command, json.dumps(objects), folder)
        return record

    def list_jobs(self, runtime: types.Runtime | None = None) -> list[types.TrainJob]:
        return self.select_jobs(["--runtime", runtime.name] if runtime else [])

    def select_jobs(self, flags: Sequence[str]) -> list[types.TrainJob]:
        found = cli.read(["list", self._on, "-n", self.namespace, *flags])
        runtimes = self._runtimes()
        return [records.job(record, runtimes) for record in found]

    def get_job(self, name: str) -> types.TrainJob:
        return records.job(self._record(name), self._runtimes())

    def get_job_logs(
        self, name: str, follow: bool = False, step: str = "node-0"
    ) -> Iterator[str]:
        if all(known["name"] != step for known in self._record(name)["steps"]):
            return
        silent = True
        for line in cli.lines(
            [
                "logs",
                self._on,
                self._id(name),
                "--step",
                step,
                *(["--follow"] if follow else []),
            ]
        ):
            silent = False
            yield line
        if silent and records.installation_failed(self._record(name), step):
            yield from cli.lines(
                ["logs", self._on, self._id(name), "--step", records.VENV_STEP]
            )

    def get_job_metrics(
        self, name: str, metrics: Sequence[str] = ()
    ) -> dict[str, list[MetricPoint]]:
        found = cli.read(["metrics", self._on, self._id(name)], operands=metrics)
        return {
            metric: [
                MetricPoint(
                    point["step"],
                    float(point["value"]),
                    records.parse_time(point["time"]) if point["time"] else None,
                )
                for point in points
            ]
            for metric, points in found.items()
        }

    def get_job_parameters(self, name: str) -> dict[str, str]:
        parameters: dict[str, str] = cli.read(["params", self._on, self._id(name)])
        return parameters

    def get_job_events(self, name: str) -> list[types.Event]:
        return [
            records.event(name, record)
            for record in cli.read(["events", self._on, self._id(name)])
        ]

    def wait_for_job_status(
        self,
        name: str,
        status: set[str] = {constants.TRAINJOB_COMPLETE},  # noqa: B006
        timeout: float = 600,
        polling_interval: float = 2,
        callbacks: list[Callable[[types.TrainJob], None]] | None = None,
    ) -> types.TrainJob:
        """Returns as soon as the job has, or has ever had, a status. polling_interval paces only the callbacks."""
        if not status or not set(status) <= _WAITABLE:
            raise ValueError(
                f"Expected status {status} must be a subset of {_WAITABLE}"
            )
        wait = [
            "wait",
            self._on,
            self._id(name),
            "--for",
            ",".join(records.statuses_for(set(status))),
            "-o",
            "json",
        ]
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            if callbacks:
                _notify(callbacks, self.get_job(name))
            result = cli.run(
                [
                    *wait,
                    "--timeout",
                    f"{min(left, polling_interval) if callbacks else left:.3f}s",
                ]
            )
            if result.returncode == cli.TIMED_OUT:
                continue
            # A job that can no longer get there is printed too.
            if not result.stdout:
                cli.check(result.returncode, result.stderr)
            job = records.job(json.loads(result.stdout), self._runtimes())
            _notify(callbacks or [], job)
            if result.returncode == cli.FAILED:
                raise RuntimeError(
                    f"TrainJob {name} is {job.status}\n{result.stderr.rstrip()}"
                )
            return job
        raise TimeoutError(
            f"Timeout waiting for TrainJob {name} to reach status: {status}"
        )

    def delete_job(self, name: str) -> None:
        result = cli.run(["delete", self._on, self._id(name)])
        cli.check(result.returncode, result.stderr)

    def _id(self, name: str) -> str:
        """In this form, no name is taken for a flag."""
        return f"{self.namespace}/{name}"

    def _record(self, name: str) -> Record:
        record: Record = cli.read(["get", self._on, self._id(name)])
        return record

    def _runtimes(self) -> dict[tuple[str, str, str], Record]:
        found = cli.read(["runtime", "list", "-n", self.namespace])
        return {records.runtime_identity(record): record for record in found}


def _print_packages() -> None:
    import shutil
    import subprocess
    import sys
    from importlib.metadata import distributions, version

    print(f"Python: {sys.version}")
    names = sorted({found.metadata["Name"] for found in distributions()}, key=str.lower)
    for name in names:
        print(name.ljust(max(map(len, names))), version(name))
    if shutil.which("nvidia-smi"):
        print("Available GPUs on the single training node", flush=True)
        subprocess.run(["nvidia-smi"], check=False)


def _notify(
    callbacks: list[Callable[[types.TrainJob], None]], job: types.TrainJob
) -> None:
    for callback in callbacks:
        callback(job)


# Most of the SDK's options refuse any backend that is not an instance of this one.
KubernetesBackend.register(HandcarBackend)
