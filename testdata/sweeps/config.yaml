optim:
  lr: 1.0
