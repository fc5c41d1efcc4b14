"""Runs a script under Kubeflow's LocalProcessBackend: kubeflow_job.py SCRIPT [PACKAGE...].

Prints the times of the submit and of the job's end, in nanoseconds.
"""

import os
import sys
import time

from kubeflow.trainer import CustomTrainer, LocalProcessBackendConfig, TrainerClient
from kubeflow.trainer.backends.localprocess.constants import local_runtimes
from kubeflow.trainer.backends.localprocess.types import LocalRuntimeTrainer


def run_script() -> None:
    import os
    import runpy

    runpy.run_path(os.environ["SCRIPT"])


# Its only runtime would install torch for every job, and start the script through torchrun.
runtime = local_runtimes[0]
assert isinstance(runtime.trainer, LocalRuntimeTrainer)
runtime.trainer.packages, runtime.trainer.framework = [], "python"

client = TrainerClient(backend_config=LocalProcessBackendConfig())
trainer = CustomTrainer(
    func=run_script,
    packages_to_install=sys.argv[2:],
    env={**os.environ, "SCRIPT": os.path.abspath(sys.argv[1])},
)
submitted = time.time_ns()
name = client.train(runtime=runtime.name, trainer=trainer)
while (status := client.get_job(name).status) not in ("Complete", "Failed"):
    time.sleep(0.05)
if status == "Failed":
    sys.exit("\n".join(list(client.get_job_logs(name))[-20:]))
print(submitted, time.time_ns())
