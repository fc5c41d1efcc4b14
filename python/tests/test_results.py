"""A job's metrics and parameters, as the client returns them."""

import math

from kubeflow.trainer.options import TrainerArgs, TrainerCommand
from support import PATIENCE

REPORT = """
import os
with open(os.environ["HANDCAR_METRICS"], "a") as out:
    out.write('{"step": 1, "loss": 0.5, "-odd": 2}\\n{"step": 2, "loss": NaN}\\n')
"""


def test_a_job_has_metrics_and_parameters(client):
    name = client.train(
        runtime="python",
        options=[
            TrainerCommand(["python", "-c", REPORT]),
            TrainerArgs(["--lr", "0.1", "model.depth=4"]),
        ],
    )
    client.wait_for_job_status(name, timeout=PATIENCE)

    assert client.get_job_parameters(name) == {"lr": "0.1", "model.depth": "4"}
    first, second = client.get_job_metrics(name)["loss"]
    assert (first.step, first.value, second.step) == (1, 0.5, 2)
    assert math.isnan(second.value)
    assert first.time <= second.time
    assert list(client.get_job_metrics(name, "-odd")) == ["-odd"]
