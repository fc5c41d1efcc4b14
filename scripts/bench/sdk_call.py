"""Calls one method of Handcar's clients: sdk_call.py [optimizer.]METHOD [ARG...].

Prints how long that took, in nanoseconds.
"""

import sys
import time
from collections.abc import Iterator

import handcar


def nothing() -> None:
    pass


def report(x: str) -> None:
    print(f"loss={x}")


def train() -> None:
    job = trainer.train("python", trainer=handcar.CustomTrainer(nothing))
    trainer.wait_for_job_status(job)


def optimize(trials: str) -> None:
    sweep = optimizer.optimize(
        handcar.TrainJobTemplate(handcar.CustomTrainer(report), runtime="python"),
        search_space={"x": handcar.Search.uniform(0, 1)},
        trial_config=handcar.TrialConfig(num_trials=int(trials), parallel_trials=2),
    )
    optimizer.wait_for_job_status(sweep)


trainer, optimizer = handcar.TrainerClient(), handcar.OptimizerClient()
client, _, method = sys.argv[1].rpartition(".")
start = time.perf_counter_ns()
if method == "train":
    train()
elif method == "optimize":
    optimize(sys.argv[2])
else:
    result = getattr(optimizer if client else trainer, method)(*sys.argv[2:])
    if isinstance(result, Iterator):
        for _ in result:
            pass
print(time.perf_counter_ns() - start)
