"""Makes its process group several times over, with each rank in turn the slower one."""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

assert os.environ["TORCHELASTIC_ERROR_FILE"]
for turn in range(4):
    dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    rank, size = dist.get_rank(), dist.get_world_size()
    total = torch.tensor((rank + 1) * int(sys.argv[1]))
    dist.all_reduce(total)
    if rank == turn % size:
        time.sleep(0.2)
    dist.destroy_process_group()
print(f"rank {rank} of {size}: result {total.item()}", flush=True)
