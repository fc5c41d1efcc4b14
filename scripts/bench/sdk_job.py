"""Runs a script through Handcar's TrainerClient: sdk_job.py SCRIPT [PACKAGE...].

Prints the time of the submit, in nanoseconds.
"""

import sys
import time

from handcar import CustomTrainer, TrainerClient


def run_script(path: str) -> None:
    with open(path) as script:
        exec(script.read(), {})  # noqa: S102


client = TrainerClient()
trainer = CustomTrainer(
    run_script, {"path": sys.argv[1]}, packages_to_install=sys.argv[2:]
)
submitted = time.time_ns()
client.wait_for_job_status(client.train(runtime="python", trainer=trainer))
print(submitted)
