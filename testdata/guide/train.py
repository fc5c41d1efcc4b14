"""Trains a tiny GPT-2 with Transformers' own arguments, in place of the guide's example."""

import torch
from interruptions import interrupt
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint


class Interrupt(TrainerCallback):
    def on_step_begin(self, args, state, control, **kwargs):
        interrupt(state.global_step)


parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(output_dir="out", logging_steps=1, learning_rate=0.01, use_cpu=True)
(arguments,) = parser.parse_args_into_dataclasses()
set_seed(0)
torch.set_num_threads(1)
# Shuffling, dropout, the optimizer and its schedule all have state that a checkpoint must bring back.
counting = [(start + torch.arange(12)) % 32 for start in range(56)]
rows = [{"input_ids": row, "labels": row} for row in counting]
model = GPT2LMHeadModel(
    GPT2Config(vocab_size=32, n_positions=12, n_embd=16, n_layer=1, n_head=2)
)
checkpoint = arguments.resume_from_checkpoint
if checkpoint == "last":
    checkpoint = get_last_checkpoint(arguments.output_dir)
trainer = Trainer(model, arguments, train_dataset=rows, callbacks=[Interrupt()])
trainer.train(resume_from_checkpoint=checkpoint)
