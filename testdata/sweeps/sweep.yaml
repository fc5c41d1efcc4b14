program: with_wandb.py
project: demo
method: grid
metric:
  name: val/loss
  goal: minimize
parameters:
  lr:
    values: [1e-5, 0.1]
  amp:
    value: true
  id:
    value: "7"
  optimizer:
    parameters:
      betas:
        value: [0.9, 0.99]
