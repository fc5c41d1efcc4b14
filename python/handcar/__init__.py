"""The Kubeflow Trainer SDK, with jobs that Handcar runs on this machine.

    from handcar import CustomTrainer, TrainerClient

The clients and BayesianSearch are Handcar's, and every other name is Kubeflow's own. That is imported at
the first use of a name, so `import handcar` works without it.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubeflow.optimizer import *
    from kubeflow.trainer import *

    from handcar.client import TrainerClient  # type: ignore[assignment] # noqa: F401
    from handcar.optimizer import (  # type: ignore[assignment] # noqa: F401
        BayesianSearch,
        OptimizerClient,
    )

# The names that are not kubeflow.trainer's, by module.
_MODULES = {
    "handcar.client": ["TrainerClient"],
    "handcar.optimizer": ["BayesianSearch", "OptimizerClient"],
    "kubeflow.optimizer": [
        "GridSearch",
        "Objective",
        "OptimizationJob",
        "RandomSearch",
        "Result",
        "Search",
        "TrialConfig",
    ],
}


def __getattr__(name: str) -> Any:
    # Kubeflow's names are classes, constants and these functions. Tools probe modules for other names.
    if name[0].isupper() or name in (
        "get_tpu_num_nodes",
        "update_trainjob_status",
        "__all__",
    ):
        if find_spec("kubeflow") is None:
            raise ImportError(
                "Handcar's Python SDK needs Kubeflow's: pip install 'kubeflow>=0.5,<0.6'"
            )
        homes = (module for module, names in _MODULES.items() if name in names)
        return getattr(import_module(next(homes, "kubeflow.trainer")), name)
    raise AttributeError(f"module 'handcar' has no attribute {name!r}")
