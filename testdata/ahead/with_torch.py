import os

import numpy as np
import torch
import torch.distributed as dist
from observe import observe

unseeded = torch.rand(1).item(), np.random.rand()
dist.init_process_group("gloo")
torch.manual_seed(int(os.environ["RANK"]))
weights = torch.rand(4)
dist.all_reduce(weights)
if dist.get_rank() == 0:
    print(weights.tolist(), torch.get_num_threads())
dist.destroy_process_group()
observe(*unseeded)
