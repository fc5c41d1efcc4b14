"""Splits the VADER sentiment lexicon into $HANDCAR_DATASET/train.json and test.json.

Ten people rated each word from -4 to 4. The lexicon is by C.J. Hutto and Eric Gilbert (ICWSM 2014,
MIT licence), and comes with the package vaderSentiment.
"""

import json
import os
import zlib
from importlib.resources import files
from pathlib import Path

lexicon = files("vaderSentiment") / "vader_lexicon.txt"
splits: dict[str, dict[str, float]] = {"train": {}, "test": {}}
for line in lexicon.read_text(encoding="utf-8").splitlines():
    word, rating = line.split("\t")[:2]
    if word.isalpha():
        # Words that begin alike stay together, so "happier" cannot give "happy" away.
        split = "train" if zlib.crc32(word[:3].encode()) % 5 else "test"
        splits[split][word] = float(rating)

for split, ratings in splits.items():
    Path(os.environ["HANDCAR_DATASET"], f"{split}.json").write_text(json.dumps(ratings))
    print(f"{split}: {len(ratings)} words")
