"""One value for each logger that announces its files, in a folder outside the job."""

import sys

import tensorboardX
import wandb
from lightning.pytorch.loggers import CSVLogger
from torch.utils.tensorboard import SummaryWriter

folder = sys.argv[1]
with SummaryWriter(folder) as writer, tensorboardX.SummaryWriter(folder) as x:
    writer.add_scalar("torch", 1)
    x.add_scalar("x", 2)
table = CSVLogger(folder)
table.log_metrics({"table": 3})
table.save()
with wandb.init(dir=folder) as run:
    run.log({"wandb": 4})
