"""Prints CONSTANT * (1 + ... + world size), summed over all ranks by Accelerate."""

import sys

import torch
from accelerate import Accelerator
from meeting import meet_other_job


def main(constant: float) -> None:
    accelerator = Accelerator()
    meet_other_job()
    rank, world = accelerator.process_index, accelerator.num_processes
    total = accelerator.reduce(
        torch.tensor(constant * (rank + 1), device=accelerator.device), "sum"
    )
    sys.stdout.write(f"rank {rank} of {world}: result {total.item():g}\n")
    sys.stdout.flush()
    accelerator.end_training()


if __name__ == "__main__":
    main(float(sys.argv[1]))
