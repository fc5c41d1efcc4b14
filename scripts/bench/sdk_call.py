"""Calls one method of Handcar's TrainerClient: sdk_call.py METHOD [ARG...].

Prints how long that took, in nanoseconds.
"""

import sys
import time
from collections.abc import Iterator

from handcar import CustomTrainer, TrainerClient


def nothing() -> None:
    pass


client, method = TrainerClient(), sys.argv[1]
start = time.perf_counter_ns()
if method == "train":
    client.wait_for_job_status(client.train("python", trainer=CustomTrainer(nothing)))
elif isinstance(result := getattr(client, method)(*sys.argv[2:]), Iterator):
    for _ in result:
        pass
print(time.perf_counter_ns() - start)
