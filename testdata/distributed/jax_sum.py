"""Prints CONSTANT * (1 + ... + world size), gathered from all JAX processes."""

import os
import sys

import jax
import numpy as np
from jax.experimental import multihost_utils


def main(constant: float) -> None:
    jax.distributed.initialize(
        coordinator_address=os.environ["JAX_COORDINATOR_ADDRESS"],
        num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
        process_id=int(os.environ["JAX_PROCESS_ID"]),
    )
    rank, world = jax.process_index(), jax.process_count()
    total = multihost_utils.process_allgather(np.float32(constant * (rank + 1))).sum()
    sys.stdout.write(f"rank {rank} of {world}: result {total:g}\n")


if __name__ == "__main__":
    main(float(sys.argv[1]))
