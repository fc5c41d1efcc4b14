"""Fits a line to noisy points. It needs no package, and knows nothing of Handcar."""

from __future__ import annotations

import argparse
import json
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--learning_rate", type=float, default=0.05)
parser.add_argument("--max_steps", type=int, default=60)
parser.add_argument("--save_steps", type=int, default=20)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--resume_from_checkpoint", help="a checkpoint's folder, or last")
args = parser.parse_args()


def batch(seed: str) -> list[tuple[float, float]]:
    draw = random.Random(seed)
    return [
        (x, 3 * x + 1 + draw.gauss(0, 0.1))
        for x in [draw.gauss(0, 1) for _ in range(32)]
    ]


def errors(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(x, state["slope"] * x + state["offset"] - y) for x, y in points]


def loss_of(points: list[tuple[float, float]]) -> float:
    return sum(error**2 for _, error in errors(points)) / len(points)


state = {"step": 0, "slope": 0.0, "offset": 0.0}
checkpoint = args.resume_from_checkpoint
if checkpoint == "last":
    saved = Path("out").glob("checkpoint-*")
    checkpoint = max(saved, key=lambda path: int(path.name.split("-")[1]), default=None)
if checkpoint:
    state = json.loads(Path(checkpoint, "state.json").read_text())

for step in range(int(state["step"]) + 1, args.max_steps + 1):
    points = batch(f"{args.seed} {step}")
    print(f"step={step} loss={loss_of(points):.6g}")
    wrong = errors(points)
    state["slope"] -= (
        args.learning_rate * 2 * sum(x * error for x, error in wrong) / len(wrong)
    )
    state["offset"] -= (
        args.learning_rate * 2 * sum(error for _, error in wrong) / len(wrong)
    )
    state["step"] = step
    if step % args.save_steps == 0 or step == args.max_steps:
        print(f"step={step} val_loss={loss_of(batch('validation')):.6g}")
        folder = Path("out", f"checkpoint-{step}")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "state.json").write_text(json.dumps(state))
