"""Kubeflow's TrainerClient over the Handcar backend."""

# Kubeflow raises ValueError for an argument of the wrong type.
# ruff: noqa: TRY004

import kubeflow.trainer
from kubeflow.common.constants import DEFAULT_NAMESPACE
from kubeflow.trainer import KubernetesBackendConfig, LocalProcessBackendConfig

from handcar.backend import HandcarBackend
from handcar.results import MetricPoint


class TrainerClient(kubeflow.trainer.TrainerClient):
    """Runs jobs on this machine. They outlive the interpreter, and `handcar list` shows them.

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
        self.backend = self._jobs = HandcarBackend(_namespace(backend_config), on)  # type: ignore[assignment]

    def get_job_metrics(self, name: str, *metrics: str) -> dict[str, list[MetricPoint]]:
        """Returns every point so far of the named metrics, or of all that the job has reported."""
        return self._jobs.get_job_metrics(name, metrics)

    def get_job_parameters(self, name: str) -> dict[str, str]:
        """Returns the job's named arguments and the hyperparameters that it logged, as text."""
        return self._jobs.get_job_parameters(name)


def _namespace(config: object) -> str:
    if config is None or isinstance(config, LocalProcessBackendConfig):
        return DEFAULT_NAMESPACE
    if not isinstance(config, KubernetesBackendConfig):
        raise ValueError(
            f"Handcar runs no containers and cannot use a {type(config).__name__}; "
            "pass no config, a LocalProcessBackendConfig or KubernetesBackendConfig(namespace=...)"
        )
    for field in ("context", "config_file", "client_configuration"):
        if getattr(config, field) is not None:
            raise ValueError(
                f"KubernetesBackendConfig.{field} names a cluster, and this client runs jobs on this machine; "
                "drop it, or import TrainerClient from kubeflow.trainer"
            )
    return config.namespace or DEFAULT_NAMESPACE
