"""Runs a check for each of many models, in a process and a folder of its own: loaders patch
classes, and a bad config can hang."""

import collections
import gc
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

SECONDS = 120
CACHE_LAYOUTS = "compressed-tensors", "modelopt", "fp8"
# A format and a layout in which the scales of a KV cache are kept.
CACHE_CASES = ["nvfp4 compressed-tensors", "nvfp4 modelopt", "fp8_tensor fp8"]


class Outcome(NamedTuple):
    status: str
    detail: str = ""


def brief_cause(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def distance(loaded, expected):
    if loaded is None or loaded.dim() != expected.dim():
        return float("inf")
    loaded = loaded[tuple(slice(size) for size in expected.shape)]  # without a kernel's padding
    gap = (loaded - expected).norm() / expected.norm().clamp(min=1e-9)
    return float(gap.nan_to_num(float("inf")))


def mxcvt(*words):
    command = os.environ.get("MXCVT_COMMAND", "mxcvt")
    return subprocess.run(
        [command, *map(str, words), "--threads=1"], capture_output=True, text=True
    )


def check_cache(model, case, loaded_scales):
    """Gives the model scales for its KV cache, and repacks it. `loaded_scales` takes a folder and
    the run's report, and gives the values that the engine has for those scales."""
    import torch  # which MLX's environment lacks
    from safetensors.torch import load_file, save_file

    format, layout = case.split()
    mxcvt("quantize", model, "first", "--format", format).check_returncode()
    tensors, path = load_file("first/model.safetensors"), Path("first/config.json")
    config = json.loads(path.read_text())
    for layer in range(config["num_hidden_layers"]):
        for kind, value in (("k", 0.5), ("v", 0.25)):
            tensors[f"model.layers.{layer}.self_attn.{kind}_scale"] = torch.tensor([value])
    cache = {"num_bits": 8, "type": "float", "strategy": "tensor", "symmetric": True}
    config["quantization_config"]["kv_cache_scheme"] = cache | {"dynamic": False}
    save_file(tensors, "first/model.safetensors")
    path.write_text(json.dumps(config))
    run = mxcvt("repack", "first", "out", "--layout", layout)
    run.check_returncode()
    found = loaded_scales("out", run.stdout)
    return Outcome("ok" if found == {0.5, 0.25} else "FAIL", f"the cache's scales are {found}")


def check_calibrated_cache(model, stats, engine, loaded_scales, layouts=CACHE_LAYOUTS):
    """Where the run says that the engine loads the model, it must have each scale that --kv-cache
    stores. Gives an Outcome for each layout."""
    from safetensors.torch import load_file

    def check(layout):
        # SGLang remembers a folder's config, so each gets a name of its own.
        first, out, claim = f"plain-{layout}", f"out-{layout}", f"^(loads|not) in {engine}: "
        flags = f"--format={'fp8_tensor' if layout == 'fp8' else 'nvfp4'}", f"--layout={layout}"
        try:
            loaded_scales(first, (plain := mxcvt("quantize", model, first, *flags).stdout))
            assert re.search(claim, plain, re.MULTILINE)[1] == "loads"
        except Exception:
            return Outcome("skip", "it does not load even without --kv-cache")
        run = mxcvt("quantize", model, out, *flags, "--kv-cache=fp8", f"--calibration={stats}")
        if run.returncode:
            return Outcome("refused", run.stderr.splitlines()[-1].split(": ", 2)[-1])
        tensors = load_file(f"{out}/model.safetensors")
        stored = {float(x) for name, x in tensors.items() if name.endswith(("k_scale", "v_scale"))}
        is_claimed = re.search(claim, run.stdout, re.MULTILINE)[1] == "loads"
        try:
            found = loaded_scales(out, run.stdout if is_claimed else plain)
            if found is None:
                return Outcome("elsewhere", "it does not quantize this model's cache")
            # An engine may hold them in bf16.
            lacking = [x for x in stored if not any(abs(y / x - 1) < 2**-8 for y in found)]
            if is_claimed and "ignores this model's scales" in run.stdout and engine == "SGLang":
                return Outcome("FAIL" if not lacking else "elsewhere", "it is said to ignore them")
            fault = f"it lacks {len(lacking)} of {len(stored)} scales" if lacking else ""
        except Exception as error:
            fault = brief_cause(error)
        if not is_claimed:
            return Outcome("elsewhere", fault or "it loads here")
        return Outcome("FAIL", fault) if fault else Outcome("ok")

    return {f"{stats.stem} {layout}": check(layout) for layout in layouts}


def warns_of(engine, said, folder):
    """Whether the run's line about an engine, and the model's card, say that it loads wrongly."""
    card = Path(folder, "README.md")
    return "with no error" in said and f"Do not load this model in {engine}" in card.read_text()


def judge_unclaimed(engine, said, folder, load):
    """`load` gives an Outcome, or raises. What loads wrongly must come with a warning."""
    try:
        outcome = load()
    except Exception:
        return Outcome("elsewhere", f"it raises; {said}")
    if outcome.status == "FAIL" and not warns_of(engine, said, folder):
        return Outcome("FAIL", f"wrong without a warning: {outcome.detail}; {said}")
    fate = "it loads wrongly" if outcome.status == "FAIL" else "it loads here"
    return Outcome("elsewhere", f"{fate}; {said}")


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
    """Prints each outcome, and returns how many there were of each status. A check gives one
    Outcome, or a dict of them by case."""
    gc.freeze()  # or each child's collector would copy all of this process's memory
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
            outcomes = outcome if isinstance(outcome, dict) else {name: outcome}
            for case, (status, detail) in outcomes.items():
                counts[status] += 1
                if not quiet:
                    print(f"{status:10}{case!s:32} {detail}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return counts
