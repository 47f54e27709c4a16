"""Gives the command's tests to mxcvt.exe too. Wherever a test reads a checkpoint or writes a new
one, the two must end alike and leave the same bytes."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import command

WINDOWS = ["wine", os.environ["MXCVT_WINDOWS_COMMAND"]]
VERBS = {"quantize": 2, "dequantize": 2, "repack": 2, "compare": 0, "info": 0}  # OUT's place
on_linux = command.launch
compared = []


def on_windows(arguments, **options):
    return on_linux(arguments, program=WINDOWS, stdin=subprocess.DEVNULL, **options)


def comparable(output):
    """Without what depends on the time, or on how paths are written and quoted."""
    output = re.sub(r" in [\d.]+ s, .*", "", output)
    return re.sub(r"[\\/'\"]", "", output)


def set_aside(paths, folder):
    for path in paths:
        shutil.move(path, folder)
    return command.snapshot(Path(folder))


def on_both(arguments, **options):
    words = [*map(str, arguments)]
    has_operand = not all(word.startswith("--") for word in words[1:])
    place = VERBS.get(words[0]) if has_operand and not options else None
    out = Path(words[place] if place and place < len(words) else "absent")
    if place is None or os.path.lexists(out) or not out.parent.is_dir() or not nameable(words):
        return on_linux(arguments, **options)

    before = {*out.parent.iterdir()}
    theirs = on_windows(arguments)
    with tempfile.TemporaryDirectory() as folder:
        their_files = set_aside({*out.parent.iterdir()} - before, folder)
    ours = on_linux(arguments)
    our_files = {
        name: content
        for name, content in command.snapshot(out.parent).items()
        if out.parent / Path(name).parts[0] not in before
    }
    assert theirs.returncode == ours.returncode, theirs.stderr + ours.stderr
    assert comparable(theirs.stdout) == comparable(ours.stdout)
    assert their_files == our_files
    compared.append(bool(our_files))
    return ours


def nameable(words):
    """Whether Windows allows the characters of their paths."""
    return not re.search(r'[\0-\x1f"<>|\\\udc80-\udcff]', "".join(words[1:3]))
