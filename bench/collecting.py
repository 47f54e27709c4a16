"""Does what mxcvt calibrate does, but keeps the text for a peer.

usage: collecting.py MODEL PASSAGES RANK OUT
"""

import sys
from pathlib import Path

from divergence import with_own_text

from mxcvt.calibrate._read import read_passages

name, passages, rank, out = sys.argv[1:]
read_passages(*with_own_text(name, Path(passages)), int(rank)).save(out)
