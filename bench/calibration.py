"""Measures calibrated rounding beside llm-compressor's GPTQ, for docs/calibration.md."""

import ctypes
import functools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import operations
import report
import torch
from divergence import Judge
from pretrained import GPT2, SMOL, download, projections
from processes import timed
from ranks import save_with_rank
from safetensors import safe_open

import mxcvt
from mxcvt import _library, calibrate

BENCH = Path(__file__).resolve().parent
RANK = calibrate.DEFAULT_RANK
HIGHEST_RANK = _library.MAX_RANK
PLAIN, IMPORTANCE, FEEDBACK = "mxcvt, no statistics", "mxcvt, importance", "mxcvt, feedback"
NEAREST, GPTQ, TUNED = "llm-compressor, no data", "GPTQ", "GPTQ, imatrix observer"
# The peer's own weighted search for scales, which is off by default.
OBSERVERS = {"nvfp4": "nvfp4_expanded_imatrix", "mxfp4": "imatrix_mse"}
WITHOUT_DATA = """import sys, llmcompressor
wide = ["re:.*(embed|lm_head|wte|wpe|ln_|bias).*"]
llmcompressor.model_free_ptq(*sys.argv[1:], ignore=wide, max_workers=2)"""


class Model(NamedTuple):
    name: str
    formats: tuple[str, ...]
    other_ranks: tuple[int, ...]
    left_out: tuple[str, ...] = ()  # for their time


MODELS = {
    "GPT-2": Model(GPT2, ("nvfp4", "mxfp4"), (8, 16, 64, 128)),
    "SmolLM2-135M": Model(SMOL, ("nvfp4", "mxfp4"), (8, 16, 64, 128)),
    "Pythia-1.4B": Model("EleutherAI/pythia-1.4b", ("nvfp4",), (16, 128), left_out=(GPTQ,)),
}


class Row(NamedTuple):
    format: str
    method: str
    kl: float
    seconds: float
    megabytes: float


class Results(NamedTuple):
    collecting: float  # seconds
    rows: list[Row]

    def row(self, format: str, method: str) -> Row | None:
        return next((r for r in self.rows if (r.format, r.method) == (format, method)), None)


def divergence(judge: Judge, result: str) -> float:
    """`result` is a checkpoint's folder, or a file of wide weights."""
    if Path(result).is_dir():
        timed("mxcvt", "dequantize", result, "wide.safetensors", "--dtype=f32", "--force")
        shutil.rmtree(result)
    with safe_open("wide.safetensors", "pt") as file:
        for name, module in projections(judge.model).items():
            module.weight.copy_(file.get_tensor(f"{name}.weight"))
    return judge.score().kl


def measure(model: Model) -> Results:
    folder = download(model.name)
    Path("passages").unlink(missing_ok=True)
    collector = sys.executable, BENCH / "collecting.py", folder, "passages"
    collecting = timed(*collector, RANK, f"{RANK}.stats").seconds
    timed(*collector, HIGHEST_RANK, "highest.stats")
    save_with_rank(f"{RANK}.stats", 0, "0.stats")
    for rank in model.other_ranks:
        save_with_rank("highest.stats", rank, f"{rank}.stats")

    judge, source, layout = Judge(folder), folder, "compressed-tensors"
    if model.name == GPT2:  # whose Conv1D layers llm-compressor does not take
        source, layout = "linear", "mxcvt"
        judge.model.save_pretrained(source)
        # Or dequantize would turn the peer's Linears back into Conv1D layers.
        Path(source, "config.json").write_text("{}")
    peer, rows = os.environ["BENCH_PEER_PYTHON"], []
    for format in model.formats:
        preset = f"{format.upper()}A16"
        ours = (
            "mxcvt",
            "quantize",
            source,
            "out",
            f"--format={format}",
            f"--layout={layout}",
            "--force",
        )
        theirs = peer, BENCH / "gptq.py", folder, "passages", preset
        commands: dict[str, tuple[object, ...]] = {
            PLAIN: ours,
            IMPORTANCE: (*ours, "--calibration=0.stats"),
            FEEDBACK: (*ours, f"--calibration={RANK}.stats"),
            **{f"rank {r}": (*ours, f"--calibration={r}.stats") for r in model.other_ranks},
            NEAREST: (peer, "-c", WITHOUT_DATA, source, "out", preset),
            GPTQ: (*theirs, "default", "wide.safetensors"),
            TUNED: (*theirs, OBSERVERS[format], "wide.safetensors"),
        }
        # The command's runs are interleaved, or the first method would always follow a heavy
        # process, which leaves the machine slow for longer than these runs take.
        quick = {method: command for method, command in commands.items() if command[0] == "mxcvt"}
        rounds = [{method: timed(*command) for method, command in quick.items()} for _ in range(6)]
        for method, command in commands.items():
            if method in model.left_out:
                continue
            runs = [timed(*command), *(times[method] for times in rounds if method in quick)]
            seconds, peak, _ = sorted(runs)[len(runs) // 2]
            rows.append(Row(format, method, divergence(judge, "out"), seconds, peak / 2**20))
            print(model.name, rows[-1], flush=True)
    return Results(collecting, rows)


def against_the_first_release() -> str:
    """On one core, tables included."""
    if not operations.FIRST_RELEASE.exists():
        return "Release 1.0.0 was not built."
    c = operations.Conversion(operations.sample(16 * operations.MI, "bf16"), "nvfp4")
    search = functools.partial(
        ctypes.CDLL(str(operations.FIRST_RELEASE)).mxcvt_quantize,
        operations.pointer_to(c.tensor),
        ctypes.c_void_p(c.source.data_ptr()),
        c.wide,
        operations.make_options(rule="search"),
    )
    x, ranks, rows = c.x.view(-1, c.cols), (0, 8, 16, 32, 64, 128), []
    for format in ("nvfp4", "mxfp4", "mxfp6"):
        out, cells = mxcvt.quantize(x, format), []
        for rank in ranks:
            s = mxcvt.Statistics(torch.rand(c.cols) + 1, torch.randn(c.cols, rank) / 16)
            run = functools.partial(mxcvt.quantize, x, format, calibration=s, threads=1, out=out)
            cells.append(f"{operations.speedup(*operations.timings([search, run], 15)):.2f}")
        rows.append([format, *cells])
    table = report.table(["Format", *(f"Rank {rank}" for rank in ranks)], rows)
    return f"{table}\n\nOn {report.machine()}, with {mxcvt.default_isa()}."


def publish_tables(results: dict[str, Results]) -> None:
    methods = (PLAIN, IMPORTANCE, FEEDBACK, NEAREST, GPTQ, TUNED)
    rows = [
        [model, r.format, r.method, f"{r.kl:.4f}", f"{r.seconds:.1f}", f"{r.megabytes:.0f}"]
        for model, found in results.items()
        for r in found.rows
        if r.method in methods
    ]
    header = ["Model", "Format", "Method", "KL", "Seconds", "Peak memory, MiB"]
    ours, peer = report.versions("torch", "transformers"), report.peer_version("llmcompressor")
    where = f"On {report.machine()}, with {ours} and llm-compressor {peer}."
    report.publish("calibration.md", "methods", f"{report.table(header, rows)}\n\n{where}")

    ranks = sorted({RANK, *(rank for model in MODELS.values() for rank in model.other_ranks)})
    names = [IMPORTANCE, *(FEEDBACK if rank == RANK else f"rank {rank}" for rank in ranks)]
    rows = [
        [
            model,
            format,
            *(f"{r.kl:.4f}" if (r := found.row(format, name)) else "" for name in names),
        ]
        for model, found in results.items()
        for format in MODELS[model].formats
    ]
    header = ["Model", "Format", *(f"Rank {rank}" for rank in (0, *ranks))]
    report.publish("calibration.md", "ranks", report.table(header, rows))


def draw(results: dict[str, Results]) -> None:
    figure, panels = plt.subplots(1, len(results), figsize=(10, 3.8), layout="constrained")
    markers = {PLAIN: "s", IMPORTANCE: "^", FEEDBACK: "o", NEAREST: "s", GPTQ: "o", TUNED: "D"}
    for panel, (model, found) in zip(panels, results.items(), strict=True):
        for r in (r for r in found.rows if r.format == "nvfp4" and r.method in markers):
            color = report.BLUE if r.method.startswith("mxcvt") else report.ORANGE
            panel.plot(r.seconds, r.kl, markers[r.method], color=color, label=r.method)
            if r.method == FEEDBACK:
                both = r.seconds + found.collecting
                panel.plot([r.seconds, both], [r.kl] * 2, ":", color=color, linewidth=1)
                panel.plot(
                    both,
                    r.kl,
                    "o",
                    color=color,
                    fillstyle="none",
                    label="and collecting, once a model",
                )
        panel.set(
            title=f"{model} in nvfp4",
            xlabel="seconds",
            xscale="log",
            ylim=(0, 1.1 * panel.get_ylim()[1]),
        )
    panels[0].set_ylabel("KL divergence from the unquantized model")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    report.save_chart(figure, "calibration.png")


def main(resume: bool) -> None:
    """With `resume`, the models that the last run finished are not measured again."""
    record = operations.WORK / "calibration.json"
    results = {
        model: Results(collecting, [Row(*row) for row in rows])
        for model, (collecting, rows) in (json.loads(record.read_text()) if resume else {}).items()
    }
    report.publish("calibration.md", "speed", against_the_first_release())
    with tempfile.TemporaryDirectory(dir=os.environ["BENCH_BUILD"]) as scratch:
        os.chdir(scratch)
        for label, model in MODELS.items():
            if label not in results:
                results[label] = measure(model)
                record.write_text(json.dumps(results))
    publish_tables(results)
    draw(results)
