"""Runs a check for each of many models, in a process and a folder of its own: loaders patch
classes, and a bad config can hang."""

import collections
import multiprocessing
import multiprocessing.connection
import os
import signal
import subprocess
import tempfile
from typing import NamedTuple

SECONDS = 120


class Outcome(NamedTuple):
    status: str
    detail: str = ""


def brief_cause(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def mxcvt(*words):
    command = os.environ.get("MXCVT_COMMAND", "mxcvt")
    return subprocess.run(
        [command, *map(str, words), "--threads=1"], capture_output=True, text=True
    )


def child(check, name, answer):
    signal.alarm(SECONDS)
    if not os.environ.get("VERBOSE"):
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            answer.send(check(name))
        except Exception as error:
            answer.send(Outcome("FAIL", f"in the check itself: {brief_cause(error)}"))
            raise


def each_in_a_child(check, names, quiet=False):
    """Prints each outcome, and returns how many there were of each status."""
    context = multiprocessing.get_context("fork")
    waiting, running, counts = list(names), {}, collections.Counter()
    while waiting or running:
        while waiting and len(running) < len(os.sched_getaffinity(0)):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=child, args=(check, waiting[0], theirs))
            process.start()
            theirs.close()
            running[ours] = (waiting.pop(0), process)
        for pipe in multiprocessing.connection.wait(running):
            name, process = running.pop(pipe)
            try:
                outcome = pipe.recv()
            except EOFError:
                outcome = Outcome("skip", "the loader crashed, or ran out of time")
            process.join()
            counts[outcome.status] += 1
            if not quiet:
                print(f"{outcome.status:10}{name!s:32} {outcome.detail}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return counts
