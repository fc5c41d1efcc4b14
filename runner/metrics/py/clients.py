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


def announce_files(writer: Any, files_of: Callable[[Any], list[str]]) -> None:
    """Have each new writer add its files to a list. One whose attributes have changed is left to the search."""
    initialise = writer.__init__

    @functools.wraps(initialise)
    def initialise_and_announce(self: Any, *args: Any, **options: Any) -> None:
        initialise(self, *args, **options)
        with contextlib.suppress(Exception):
            lines = b"".join(
                os.fsencode(os.path.realpath(p)) + b"\n" for p in files_of(self)
            )
            with open(
                os.environ[FILE_VARIABLE] + ".loggers", "ab", buffering=0
            ) as file:
                file.write(lines)

    writer.__init__ = initialise_and_announce


def tables_of(writer: Any) -> list[str]:
    return [writer.metrics_file_path, os.path.join(writer.log_dir, "hparams.yaml")]


# The class in each module that writes a logger's files.
WRITERS: dict[str, tuple[str, Callable[[Any], list[str]]]] = {
    "tensorboard.summary.writer.event_file_writer": (
        "EventFileWriter",
        lambda w: [w._file_name],
    ),
    "tensorboardX.event_file_writer": ("EventsWriter", lambda w: [w._file_name]),
    "lightning.fabric.loggers.csv_logs": ("_ExperimentWriter", tables_of),
    "lightning_fabric.loggers.csv_logs": ("_ExperimentWriter", tables_of),
    "wandb.sdk.wandb_run": ("Run", lambda run: [run._settings.sync_file]),
}


def find_and_amend(name: str, path: Any, watcher: object) -> ModuleSpec | None:
    """Find the module as Python would, and have it amended once it has run."""
    if not os.environ.get(FILE_VARIABLE):
        return None
    # Python may read a .pth file twice, so there may be a second watcher.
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
        if name in WRITERS and hasattr(module, WRITERS[name][0]):
            announce_files(getattr(module, WRITERS[name][0]), WRITERS[name][1])

    loader.exec_module = execute_and_amend
    return spec
