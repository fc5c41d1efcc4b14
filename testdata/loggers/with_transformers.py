"""The Trainer opens a second event file for an evaluation after training."""

import glob

import own_readers
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

rows = [{"input_ids": torch.arange(16), "labels": torch.arange(16)}] * 8
config = GPT2Config(vocab_size=16, n_positions=16, n_embd=16, n_layer=1, n_head=2)
arguments = TrainingArguments(
    "out",
    max_steps=6,
    logging_steps=1,
    eval_strategy="steps",
    eval_steps=3,
    learning_rate=0.01,
    save_strategy="no",
    report_to="tensorboard",
)
trainer = Trainer(
    GPT2LMHeadModel(config), arguments, train_dataset=rows, eval_dataset=rows
)
trainer.train()
trainer.evaluate()
trainer.pop_callback(
    next(type(c) for c in trainer.callback_handler.callbacks if hasattr(c, "tb_writer"))
).tb_writer.close()
(folder,) = glob.glob("out/runs/*")
own_readers.save(own_readers.tensorboard(folder))
