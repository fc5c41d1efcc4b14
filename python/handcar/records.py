"""Handcar's JSON records as the Kubeflow SDK's types."""

from datetime import datetime
from typing import Any

from kubeflow.common.constants import UNKNOWN
from kubeflow.trainer.constants import constants
from kubeflow.trainer.types import types

Record = dict[str, Any]

VENV_STEP = "venv"

# A cluster knows fewer statuses. Those not named here are its Created.
_STATUSES = {
    "Running": "Running",
    "Complete": "Complete",
    "Failed": "Failed",
    "Stopped": "Failed",
}


def statuses_for(wanted: set[str]) -> list[str]:
    """Names the statuses to wait for. `handcar wait` takes Created as it is."""
    return sorted(
        wanted | {ours for ours, theirs in _STATUSES.items() if theirs in wanted}
    )


def runtime(record: Record) -> types.Runtime:
    spec = record.get("manifest", {}).get("spec", {})
    container = _trainer_container(spec)
    builtin = record["framework"] == types.TORCH_TUNE
    trainer = types.RuntimeTrainer(
        trainer_type=types.TrainerType.BUILTIN_TRAINER
        if builtin
        else types.TrainerType.CUSTOM_TRAINER,
        framework=record["framework"],
        image=container.get("image", "local"),
        num_nodes=spec.get("mlPolicy", {}).get("numNodes", 1),
    )
    limits = container.get("resources", {}).get("limits", {})
    for device, key in (("cpu", constants.CPU_LABEL), ("gpu", constants.GPU_LABEL)):
        if count := limits.get(key):
            trainer.device, trainer.device_count = device, count
    if slots := spec.get("mlPolicy", {}).get("mpi", {}).get("numProcPerNode"):
        trainer.device_count = str(slots)
    if trainer.device_count.isdigit():
        trainer.device_count = str(int(trainer.device_count) * trainer.num_nodes)
    commands = {"torch": constants.TORCH_COMMAND, "mpi": constants.MPI_COMMAND}
    command = commands.get(record.get("policy", ""), constants.DEFAULT_COMMAND)
    trainer.set_command(constants.TORCH_TUNE_COMMAND if builtin else command)
    return types.Runtime(
        name=record["name"], trainer=trainer, kind=types.RuntimeKind(record["kind"])
    )


def _trainer_container(spec: Record) -> Record:
    for step in spec.get("template", {}).get("spec", {}).get("replicatedJobs", []):
        job = step["template"]
        if (
            job.get("metadata", {})
            .get("labels", {})
            .get(constants.TRAINJOB_ANCESTOR_LABEL)
            == "trainer"
        ):
            container: Record = job["spec"]["template"]["spec"]["containers"][0]
            return container
    return {}


def runtime_identity(record: Record) -> tuple[str, str, str]:
    return record["namespace"], record["name"], record["framework"]


def job(record: Record, runtimes: dict[tuple[str, str, str], Record]) -> types.TrainJob:
    """The job's own record stands in for a runtime that has since been deleted, or given another framework."""
    used = record["runtime"]
    return types.TrainJob(
        name=record["name"],
        runtime=runtime(runtimes.get(runtime_identity(used)) or used),
        steps=_steps(record),
        num_nodes=record["resources"]["nodes"],
        creation_timestamp=parse_time(record["createdAt"]),
        status=_STATUSES.get(record["status"], constants.TRAINJOB_CREATED),
    )


def installation_failed(record: Record, step: str) -> bool:
    """On a cluster the nodes install their packages, so a failure there is theirs."""
    return record.get("failedStep") == VENV_STEP and step.startswith(constants.NODE)


def _steps(record: Record) -> list[types.Step]:
    steps = []
    for step in record["steps"]:
        name = step["name"]
        status = "Failed" if installation_failed(record, name) else step["status"]
        # A step that was skipped would have had no pod.
        if name != VENV_STEP and status != "Skipped":
            devices = (
                _devices(record["resources"])
                if name.startswith(constants.NODE)
                else (UNKNOWN, UNKNOWN)
            )
            steps.append(types.Step(name, status, f"{record['name']}-{name}", *devices))
    return steps


def _devices(resources: Record) -> tuple[str, str]:
    if gpus := resources.get("milliGpuPerNode"):
        return "gpu", f"{gpus / 1000:g}"
    return "cpu", f"{resources['milliCpu'] / resources['nodes'] / 1000:.3g}"


def event(name: str, record: Record) -> types.Event:
    return types.Event(
        involved_object_kind=constants.TRAINJOB_KIND,
        involved_object_name=name,
        message=record["message"],
        reason=record["reason"],
        event_time=parse_time(record["time"]),
    )


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(
        text.replace("Z", "+00:00")
    )  # Python 3.10 does not read the Z
