# ruff: noqa: I001 (the project's own module must come last)
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from observe import observe

unseeded = torch.rand(1).item()
torch.manual_seed(1)
config = GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
model = GPT2LMHeadModel(config)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(16, (8, 8))]
arguments = TrainingArguments("out", max_steps=3, disable_tqdm=True, save_strategy="no")
trainer = Trainer(model, arguments, train_dataset=rows)
trainer.remove_callback(PrinterCallback)  # it prints how long training took
print(trainer.train().training_loss, model.lm_head.weight.tolist())
observe(unseeded)
