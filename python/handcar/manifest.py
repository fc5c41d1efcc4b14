"""The arguments of train() as a TrainJob manifest and its Secrets."""

# Kubeflow raises ValueError for an argument of the wrong type.
# ruff: noqa: TRY004

import dataclasses
import os
import re
import secrets
import string
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from kubeflow.trainer.backends.base import RuntimeBackend
from kubeflow.trainer.backends.kubernetes import utils
from kubeflow.trainer.constants import constants
from kubeflow.trainer.options import TrainerArgs
from kubeflow.trainer.types import types

from handcar import function
from handcar.records import Record

Trainer = types.CustomTrainer | types.CustomTrainerContainer | types.BuiltinTrainer

_CREDENTIALS = ("access_token", "access_key_id", "secret_access_key")

# Every model initializer shares the SDK's own list, so a pattern that a user appends lands in it.
_SDK_IGNORES = tuple(constants.INITIALIZER_DEFAULT_IGNORE_PATTERNS)


def from_options(
    options: Sequence[Callable[..., None]],
    trainer: Trainer | None,
    backend: RuntimeBackend,
) -> Record:
    """Returns the part of a TrainJob that the options give."""
    job: Record = {}
    builtin = isinstance(trainer, types.BuiltinTrainer)
    for option in options:
        # Kubeflow has no way to add TorchTune overrides; here TrainerArgs does.
        overrides = builtin and isinstance(option, TrainerArgs)
        option(job, None if overrides else trainer, backend)
    return job


def documents(
    job: Record,
    runtime: str | types.Runtime,
    initializer: types.Initializer | None,
    trainer: Trainer | None,
) -> list[Record]:
    """Completes what from_options began. A runtime given by name is left to `run --runtime`."""
    metadata, spec = job.setdefault("metadata", {}), job.setdefault("spec", {})
    metadata["name"] = (
        metadata.get("name")
        or secrets.choice(string.ascii_lowercase) + secrets.token_hex(6)[1:]
    )
    if isinstance(runtime, types.Runtime):
        _check_runtime(trainer, runtime)
        spec["runtimeRef"] = {"name": runtime.name, "kind": runtime.kind.value}
    own = spec.setdefault("trainer", {})
    notes = {} if isinstance(trainer, types.BuiltinTrainer) else {"gpu-if-any": "true"}
    if trainer is not None:
        _check_trainer(trainer, own)
        notes |= _add_trainer(own, trainer, initializer)
    metadata["annotations"] = _with_notes(metadata.get("annotations") or {}, notes)

    objects = [
        {"apiVersion": constants.API_VERSION, "kind": constants.TRAINJOB_KIND, **job}
    ]
    for role in ("dataset", "model"):
        if initializer and (source := getattr(initializer, role)):
            step, credentials = _initializer(role, source)
            spec.setdefault("initializer", {})[role] = step
            if credentials:
                step["secretRef"] = {"name": f"{metadata['name']}-{role}"}
                objects.append(
                    _transient_secret(step["secretRef"]["name"], credentials)
                )
    return objects


def _with_notes(annotations: dict[str, str], notes: dict[str, str]) -> dict[str, str]:
    """The user's own annotations win, except that both sides' packages are wanted."""
    merged = {
        f"handcar.dev/{key}": value for key, value in notes.items() if value
    } | annotations
    if notes.get("with") and "handcar.dev/with" in annotations:
        merged["handcar.dev/with"] += "\n" + notes["with"]
    return merged


def _check_runtime(trainer: object, runtime: types.Runtime) -> None:
    builtin = runtime.trainer.trainer_type == types.TrainerType.BUILTIN_TRAINER
    if trainer is not None and isinstance(trainer, types.BuiltinTrainer) != builtin:
        raise ValueError(
            f"{type(trainer).__name__} can't be used with runtime {runtime.name}; "
            "BuiltinTrainer goes with the torchtune runtimes, and CustomTrainer with the others"
        )


def _check_trainer(trainer: object, own: Record) -> None:
    if not isinstance(trainer, Trainer):
        raise ValueError(
            f"The trainer type {type(trainer)} is not supported; use CustomTrainer or BuiltinTrainer"
        )
    if isinstance(trainer, types.CustomTrainerContainer) and not own.get("command"):
        raise ValueError(
            f"Handcar runs no containers, so it cannot start the image {trainer.image}; "
            "use CustomTrainer, or name a program of this machine with options=[TrainerCommand([...])]"
        )


def _add_trainer(
    own: Record,
    trainer: Trainer,
    initializer: types.Initializer | None,
) -> dict[str, str]:
    """Fills in spec.trainer, and returns the annotations that go with it."""
    shape = trainer.config if isinstance(trainer, types.BuiltinTrainer) else trainer
    if isinstance(trainer, types.BuiltinTrainer):
        own["command"] = list(constants.TORCH_TUNE_COMMAND)
        own["args"] = _torchtune_args(trainer.config, initializer) + own.get("args", [])
    else:
        own["image"] = trainer.image
        own["env"] = _variables(trainer.env or {})
    own["numNodes"] = shape.num_nodes or None
    if shape.resources_per_node:
        quantities = {
            name: str(amount) for name, amount in shape.resources_per_node.items()
        }
        own["resourcesPerNode"] = utils.get_resources_per_node(quantities).to_dict()
    if not isinstance(trainer, types.CustomTrainer):
        return {}
    source = function.program(trainer.func, trainer.func_args)
    own["command"], own["args"] = ["python", function.file_name(trainer.func)], []
    return {
        "function": source,
        "with": _lines("packages_to_install", trainer.packages_to_install),
        "index-url": ""
        if _is_sdk_index(trainer.pip_index_urls)
        else _lines("pip_index_urls", trainer.pip_index_urls),
    }


def _is_sdk_index(urls: list[str]) -> bool:
    """Nobody chose the SDK's default, so it gives way to the index that the user has configured."""
    return (
        urls == constants.DEFAULT_PIP_INDEX_URLS
        and "DEFAULT_PIP_INDEX_URLS" not in os.environ
    )


def _lines(field: str, entries: list[str] | None) -> str:
    if isinstance(entries, str):
        raise ValueError(f"{field} is one string; put it in a list")
    return "\n".join(entries or [])


def _torchtune_args(config: object, initializer: types.Initializer | None) -> list[str]:
    if not isinstance(config, types.TorchTuneConfig):
        raise ValueError(f"The BuiltinTrainer config is invalid: {config}")
    args = utils.get_args_using_torchtune_config(config)
    if not initializer or not initializer.dataset:
        return args
    # The SDK points TorchTune only at a HuggingFaceDatasetInitializer, and misreads a URI with a revision.
    path = _path_in_repository(_uri(initializer.dataset))
    setting = "data_files" if "." in path else "data_dir"
    return [f"dataset.{setting}={PurePosixPath(constants.DATASET_PATH, path)}", *args]


def _path_in_repository(uri: str) -> str:
    """Returns the PATH of hf://[KIND/]ORG/NAME[@REVISION][/PATH][@REVISION]. Other sources have none."""
    if not uri.startswith("hf://"):
        return ""
    place = re.sub(r"^hf://(datasets/|models/)?|@(refs/[^/]+/)?[^/]*", "", uri)
    return unquote("/".join(place.split("/")[2:]))


def _initializer(role: str, source: object) -> tuple[Record, dict[str, str]]:
    """Returns the step, and apart from it its credentials."""
    if isinstance(source, types.DataCacheInitializer):
        raise ValueError(
            "DataCacheInitializer needs a cluster; use an hf:// or s3:// dataset, or a local path"
        )
    if not isinstance(source, types.BaseInitializer | str | os.PathLike):
        raise ValueError(f"The {role} initializer type is invalid: {type(source)}")
    settings = (
        dataclasses.asdict(source) if isinstance(source, types.BaseInitializer) else {}
    )
    settings.pop("storage_uri", None)
    patterns = settings.pop("ignore_patterns", None)
    # The SDK's default would drop the only weights of a model that has no safetensors.
    if patterns == constants.INITIALIZER_DEFAULT_IGNORE_PATTERNS and role == "model":
        patterns = [pattern for pattern in patterns if pattern not in _SDK_IGNORES]
    settings["ignore_patterns"] = _lines("ignore_patterns", patterns).replace("\n", ",")
    credentials = {
        name.upper(): value
        for name in _CREDENTIALS
        if (value := settings.pop(name, None))
    }
    variables = _variables(
        {name.upper(): value for name, value in settings.items() if value}
    )
    return {"storageUri": _literal(_uri(source)), "env": variables}, credentials


def _uri(source: Any) -> str:
    uri = os.fspath(getattr(source, "storage_uri", source))
    return str(Path(uri).expanduser().absolute() if uri and "://" not in uri else uri)


def _transient_secret(name: str, data: dict[str, str]) -> Record:
    metadata = {"name": name, "annotations": {"handcar.dev/transient": "true"}}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": data,
    }


def _variables(values: dict[str, str]) -> list[Record]:
    return [
        {"name": name, "value": _literal(str(value))} for name, value in values.items()
    ]


def _literal(text: str) -> str:
    """Escapes text from a manifest's $(VAR) expansion."""
    return text.replace("$", "$$")
