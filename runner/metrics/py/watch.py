"""Loaded at every start of a job's Python, so it only waits for a Kubeflow client to be imported."""

import sys

CLIENTS = (
    "kubeflow.trainer.backends.kubernetes.utils",
    "transformers.integrations.integration_utils",
)


class Watcher:
    def find_spec(self, name: str, path: None = None, target: None = None) -> object:
        if name in CLIENTS:
            return __import__("_handcar_clients").find_and_amend(name, path, self)
        return None


sys.meta_path.insert(0, Watcher())  # type: ignore[arg-type]
