"""Two epochs of Lightning, with the loggers that are named after the file for the curves."""

import sys

import lightning
import own_readers
import torch
from lightning.pytorch import loggers


class Model(lightning.LightningModule):
    def __init__(self, lr, opt):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.log("val/acc", 1 - self.layer(batch).abs().mean(), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


kinds = {
    "csv": lambda: loggers.CSVLogger("table", flush_logs_every_n_steps=2),
    "tensorboard": lambda: loggers.TensorBoardLogger("events"),
    "wandb": lambda: loggers.WandbLogger(),
}
chosen = [kinds[name]() for name in sys.argv[2:]]
rows = torch.utils.data.DataLoader(torch.rand(32, 4), batch_size=4)
trainer = lightning.Trainer(max_epochs=2, log_every_n_steps=1, logger=chosen or False)
trainer.fit(Model(0.01, {"name": "sgd"}), rows, rows)

if not chosen:
    sys.exit()
if sys.argv[2:] == ["csv"]:
    curves = own_readers.table(chosen[0].log_dir + "/metrics.csv")
else:
    chosen[2].experiment.finish()
    curves = own_readers.wandb() | own_readers.tensorboard(chosen[1].log_dir)
    del curves["hp_metric"]
own_readers.save(curves)
