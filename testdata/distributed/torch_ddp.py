"""Prints CONSTANT * (1 + ... + world size), from a gradient that DDP averaged over all ranks."""

import sys

import torch
import torch.distributed as dist
from meeting import meet_other_job
from torch.nn.parallel import DistributedDataParallel


def main(constant: float) -> None:
    dist.init_process_group("gloo")
    meet_other_job()
    rank, world = dist.get_rank(), dist.get_world_size()
    layer = torch.nn.Linear(1, 1, bias=False)
    model = DistributedDataParallel(layer)
    model(torch.tensor([constant * (rank + 1)])).backward()
    assert layer.weight.grad is not None
    sys.stdout.write(
        f"rank {rank} of {world}: result {layer.weight.grad.item() * world:g}\n"
    )
    sys.stdout.flush()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(float(sys.argv[1]))
