"""Does what mxcvt calibrate does, but keeps the text for a peer, and times each part.

usage: collecting.py MODEL PASSAGES RANK OUT
"""

import sys
import time
from pathlib import Path

import torch

from mxcvt._language import loading, writing
from mxcvt.calibrate.__main__ import DEFAULT_TOKENS
from mxcvt.calibrate._read import read_passages

name, passages, rank, out = sys.argv[1:]
model, tokenizer = loading.load_model(name, "cpu"), loading.load_tokenizer(name)
started = time.perf_counter()
if not Path(passages).exists():
    torch.save(writing.write_text(model, tokenizer, DEFAULT_TOKENS, seed=0), passages)
print(time.perf_counter() - started)
read_passages(model, torch.load(passages), int(rank)).save(out)
