"""Trains a tiny GPT-2 to count, with no code for reporting."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

rows = [{"input_ids": torch.arange(16), "labels": torch.arange(16)}] * 8
config = GPT2Config(vocab_size=16, n_positions=16, n_embd=16, n_layer=1, n_head=2)
arguments = TrainingArguments(
    "out", max_steps=6, logging_steps=1, learning_rate=0.01, save_strategy="no"
)
trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=rows)
trainer.train()
trainer.evaluate(rows)
trainer.state.save_to_json(sys.argv[1])
