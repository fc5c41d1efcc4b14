import lightning
import torch
from observe import observe


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


unseeded = torch.rand(1).item()
lightning.seed_everything(1)
model = Model()
batches = torch.utils.data.DataLoader(torch.rand(16, 3), batch_size=4, shuffle=True)
lightning.Trainer(max_epochs=2, enable_progress_bar=False).fit(model, batches)
print(model.layer.weight.tolist())
observe(unseeded)
