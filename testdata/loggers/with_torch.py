"""torch's SummaryWriter, and tensorboardX's."""

import own_readers
import tensorboardX
import torch
from torch.utils.tensorboard import SummaryWriter

with SummaryWriter("runs/torch") as writer, tensorboardX.SummaryWriter("runs/x") as x:
    for step in range(2000):
        writer.add_scalar("train/loss", torch.tensor(1 / (step + 1)), step)
        x.add_scalar("x/loss", 1 / (step + 3), 10 * step)
    writer.add_scalar("train/loss", float("nan"), 2000)
    writer.add_scalar("accuracy", 0.5, 1)
    writer.add_histogram("weights", torch.rand(99), 1)
    writer.add_image("sample", torch.rand(3, 400, 400), 7)
    writer.add_scalar("precise", 0.1, 1, new_style=True, double_precision=True)
    writer.add_hparams({"lr": 0.01, "opt": "adam"}, {"accuracy": 0.75, "final": 2})

curves = own_readers.tensorboard("runs/torch") | own_readers.tensorboard("runs/x")
own_readers.save(curves | {"precise": [[1, 0.1]], "final": [[0, 2]]})
