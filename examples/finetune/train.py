# /// script
# dependencies = ["torch", "transformers>=5", "accelerate"]
# ///
"""Fine-tunes the causal language model in $HANDCAR_MODEL on the lines of $HANDCAR_DATASET/*.txt."""

import argparse
import os
from pathlib import Path

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--lr", type=float, default=1e-4)
args = parser.parse_args()

model = transformers.AutoModelForCausalLM.from_pretrained(os.environ["HANDCAR_MODEL"])
tokenizer = transformers.AutoTokenizer.from_pretrained(os.environ["HANDCAR_MODEL"])
tokenizer.pad_token = tokenizer.eos_token
lines = [
    tokenizer(line, truncation=True)
    for path in sorted(Path(os.environ["HANDCAR_DATASET"]).glob("*.txt"))
    for line in path.read_text(encoding="utf-8").splitlines()
    if line.strip()
]
held_out = lines[::6]
training = [line for number, line in enumerate(lines) if number % 6]

trainer = transformers.Trainer(
    model=model,
    processing_class=tokenizer,
    train_dataset=training,
    eval_dataset=held_out,
    data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
    args=transformers.TrainingArguments(
        output_dir=os.environ["HANDCAR_OUTPUT"],
        max_steps=args.steps,
        learning_rate=args.lr,
        per_device_train_batch_size=4,
        logging_steps=5,
        save_strategy="no",
        dataloader_pin_memory=torch.cuda.is_available(),
    ),
)
before = trainer.evaluate()["eval_loss"]
trainer.train()
after = trainer.evaluate()["eval_loss"]
trainer.save_model()
print(f"held-out loss: {before:.3f} before, {after:.3f} after")
