"""Fits y = 3x - 1 with DistributedDataParallel. Each rank sees only its own stretch of x."""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
else:
    dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

x = torch.linspace(-1, 1, 64 * ranks, device=device).chunk(ranks)[rank].unsqueeze(1)
y = 3 * x - 1
line = torch.nn.Linear(1, 1, device=device)
model = DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
for _ in range(50):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()

if rank == 0:
    print(f"{ranks} ranks fitted y = {line.weight.item():.2f}x {line.bias.item():+.2f}")
    torch.save(line.state_dict(), os.path.join(os.environ["HANDCAR_OUTPUT"], "line.pt"))
dist.barrier()
dist.destroy_process_group()
