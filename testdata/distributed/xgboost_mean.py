"""Prints CONSTANT * (1 + ... + world size), from a tree fitted to the labels of all workers."""

import os
import sys

import numpy as np
import xgboost
from xgboost.tracker import RabitTracker


def main(constant: float) -> None:
    host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
    task, workers = int(os.environ["DMLC_TASK_ID"]), int(os.environ["DMLC_NUM_WORKER"])
    tracker = None
    if task == 0:
        tracker = RabitTracker(
            host_ip=host, n_workers=workers, port=port, sortby="task"
        )
        tracker.start()
    with xgboost.collective.CommunicatorContext(
        dmlc_tracker_uri=host,
        dmlc_tracker_port=port,
        dmlc_task_id=str(task),
        dmlc_retry=10,
    ):
        rank, world = xgboost.collective.get_rank(), xgboost.collective.get_world_size()
        # With one constant feature, the tree can only predict the mean of everyone's labels.
        data = xgboost.DMatrix(np.ones((8, 1)), label=np.full(8, constant * (rank + 1)))
        model = xgboost.train(
            {"eta": 1, "lambda": 0, "base_score": 0}, data, num_boost_round=1
        )
        mean = model.predict(data)[0]
    sys.stdout.write(f"rank {rank} of {world}: result {mean * world:g}\n")
    if tracker is not None:
        tracker.wait_for()


if __name__ == "__main__":
    main(float(sys.argv[1]))
