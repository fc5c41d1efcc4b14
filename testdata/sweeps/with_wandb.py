import wandb

wandb.init(config={"lr": 1.0, "epochs": 2})
print("config:", dict(wandb.config))
for epoch in range(1, wandb.config.epochs + 1):
    wandb.log({"val/loss": wandb.config.lr + 1 / epoch})
