"""Prints CONSTANT * 3, from one training step whose gradient Lightning averaged over two ranks."""

import sys

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self, constant: float) -> None:
        super().__init__()
        self.constant = constant
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return -self.weight * self.constant * (self.global_rank + 1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=1.0)


def main(constant: float) -> None:
    model = Model(constant)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_steps=1, barebones=True
    )
    trainer.fit(model, [torch.zeros(1)])
    rank, world = trainer.global_rank, trainer.world_size
    sys.stdout.write(
        f"rank {rank} of {world}: result {model.weight.item() * world:g}\n"
    )
    sys.stdout.flush()
    trainer.strategy.barrier()


if __name__ == "__main__":
    main(float(sys.argv[1]))
