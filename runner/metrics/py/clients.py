"""Amends a few libraries as the job imports them, so that Handcar gets the right numbers.

- Kubeflow's two clients drop what comes within five seconds of their last post, to spare a cluster's
  controller, and the job's final value is often among that. Here they append to a file instead.
- Hydra says where each of its runs begins.
- Lightning's bar leaves out the values of its sanity check.
- Loggers say which files they write, so that those are read wherever they lie.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

FILE_VARIABLE = "HANDCAR_STATUS_FILE"


def report(values: dict[str, Any]) -> bool:
    """Append one line, in one write so that ranks do not mix theirs. Like the clients, never raise."""
    numbers = {}
    for name, value in values.items():
        with contextlib.suppress(Exception):  # whatever is no number
            number = value.item() if hasattr(value, "item") else value
            numbers[str(name)] = float(number)
    try:
        if numbers:
            with open(os.environ[FILE_VARIABLE], "ab", buffering=0) as file:
                file.write(json.dumps(numbers).encode() + b"\n")
    except (OSError, KeyError):
        return False
    return True


def amend_sdk(module: Any) -> None:
    @functools.wraps(module.update_trainjob_status)
    def update_trainjob_status(
        progress_percent: float | None = None,
        estimated_remaining_seconds: float | None = None,
        metrics: dict[str, Any] | None = None,
        *_: object,
        **__: object,
    ) -> bool:
        try:
            values = dict(metrics or {})
            if progress_percent is not None:
                values["progress"] = max(0, min(100, progress_percent))
            if estimated_remaining_seconds is not None:
                values["remaining_seconds"] = max(0, estimated_remaining_seconds)
        except (TypeError, ValueError):
            return False
        return report(values)

    module.update_trainjob_status = update_trainjob_status


def amend_transformers(module: Any) -> None:
    """The callback still posts the progress. Its on_log would only hold the values for a later post."""

    def on_log(
        self: object,
        args: object,
        state: Any,
        control: object,
        logs: dict[str, Any] | None = None,
        **_: object,
    ) -> None:
        if logs and state.is_world_process_zero:
            report({**logs, "step": state.global_step})

    module.KubeflowCallback.on_log = on_log


def amend_hydra(module: Any) -> None:
    """With --multirun, several runs write to the one $HANDCAR_METRICS."""
    run_job = module.run_job

    @functools.wraps(run_job)
    def mark_and_run(*args: Any, **options: Any) -> Any:
        with contextlib.suppress(Exception):  # a single run has no number
            line = json.dumps({"start_run": str(options["config"].hydra.job.num)})
            with open(os.environ["HANDCAR_METRICS"], "ab", buffering=0) as file:
                file.write(b"\n" + line.encode() + b"\n")
        return run_job(*args, **options)

    module.run_job = mark_and_run


def amend_lightning(module: Any) -> None:
    """Lightning's loggers and its tqdm bar drop the sanity check's values. This bar shows them as epoch 0's."""
    show_values = module.RichProgressBar.on_validation_end

    @functools.wraps(show_values)
    def on_validation_end(self: Any, trainer: Any, pl_module: object) -> None:
        if trainer.sanity_checking:
            self.reset_dataloader_idx_tracker()
        else:
            show_values(self, trainer, pl_module)

    module.RichProgressBar.on_validation_end = on_validation_end


announced: set[bytes] = set()


def announce(path: Any, run_id: str = "") -> None:
    """Add a file to the list of those that the job logs to, once."""
    line = os.fsencode(os.path.realpath(path) + "\0" + run_id + "\n")
    if line not in announced:
        with open(os.environ[FILE_VARIABLE] + ".loggers", "ab", buffering=0) as file:
            file.write(line)
        announced.add(line)


def after_each_call(owner: Any, name: str, then: Callable[..., None]) -> None:
    """Give `then` the arguments of each call. Where a library has changed, its files are left to the search."""
    function = getattr(owner, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def call_and_tell(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        with contextlib.suppress(Exception):
            then(*args, **options)
        return result

    setattr(owner, name, call_and_tell)


def announce_events(logdir: Any, *_: object, **__: object) -> None:
    """TensorFlow does not say what it has called the file. The name holds the host and the process."""
    import socket

    folder, own = os.fsdecode(logdir), f".{socket.gethostname()}.{os.getpid()}."
    for name in os.listdir(folder):
        if own in name:
            announce(os.path.join(folder, name))


def announce_database(store: Any, run_id: str, *_: object, **__: object) -> None:
    if store.engine.name == "sqlite":
        announce(store.engine.url.database, run_id)


def announce_metric(store: Any, run: Any, metric: Any) -> None:
    announce(
        store._get_metric_path(run.experiment_id, run.run_id, metric.key), run.run_id
    )


def announce_parameter(store: Any, run: Any, parameter: Any) -> None:
    announce(
        store._get_param_path(run.experiment_id, run.run_id, parameter.key), run.run_id
    )


def attribute(path_of: Callable[[Any], Any]) -> Callable[..., None]:
    return lambda writer, *_, **__: announce(path_of(writer))


TABLE = {"_ExperimentWriter.__init__": attribute(lambda w: w.metrics_file_path)}
SETTINGS = {"save_hparams_to_yaml": lambda config_yaml, *_, **__: announce(config_yaml)}

# By module, the functions that begin a logger's files, and what announces those.
WRITERS: dict[str, dict[str, Callable[..., None]]] = {
    "tensorboard.summary.writer.event_file_writer": {
        "EventFileWriter.__init__": attribute(lambda w: w._file_name)
    },
    "tensorboardX.event_file_writer": {
        "EventsWriter.__init__": attribute(lambda w: w._file_name)
    },
    "tensorflow.python.ops.summary_ops_v2": {"create_file_writer_v2": announce_events},
    "lightning.fabric.loggers.csv_logs": TABLE,
    "lightning_fabric.loggers.csv_logs": TABLE,
    "lightning.pytorch.core.saving": SETTINGS,
    "pytorch_lightning.core.saving": SETTINGS,
    "wandb.sdk.wandb_run": {
        "Run.__init__": attribute(lambda run: run._settings.sync_file)
    },
    "mlflow.store.tracking.sqlalchemy_store": {
        "SqlAlchemyStore." + name: announce_database
        for name in ("log_metric", "log_param", "log_batch")
    },
    "mlflow.store.tracking.file_store": {
        "FileStore._log_run_metric": announce_metric,
        "FileStore._log_run_param": announce_parameter,
    },
}


def find_and_amend(name: str, path: Any, watcher: object) -> ModuleSpec | None:
    """Find the module as Python would, and have it amended once it has run."""
    if not os.environ.get(FILE_VARIABLE):
        return None
    # A job that an early release began has that release's watcher too.
    others = (f for f in sys.meta_path if type(f).__name__ != type(watcher).__name__)
    finders = (f for f in others if hasattr(f, "find_spec"))
    spec = next(filter(None, (f.find_spec(name, path) for f in finders)), None)
    if spec is None or not hasattr(spec.loader, "exec_module"):
        return spec
    loader: Any = spec.loader
    execute = loader.exec_module

    def execute_and_amend(module: Any) -> None:
        execute(module)
        if hasattr(module, "update_trainjob_status"):
            amend_sdk(module)
        if hasattr(module, "KubeflowCallback"):
            amend_transformers(module)
        if hasattr(module, "run_job"):
            amend_hydra(module)
        if hasattr(
            getattr(module, "RichProgressBar", None), "reset_dataloader_idx_tracker"
        ):
            amend_lightning(module)
        for function, then in WRITERS.get(name, {}).items():
            owner, _, function = function.rpartition(".")
            after_each_call(
                getattr(module, owner, None) if owner else module, function, then
            )

    loader.exec_module = execute_and_amend
    return spec
