"""--calibration and --activations static."""

import json
import struct
from pathlib import Path

import gguf
import pytest
import torch
from command import SANITIZED, load, peak_megabytes, read_raw, refusal, run, save_folder, snapshot
from models import model_tensors, save_model, settings_of
from safetensors.torch import load_file, save_file
from samples import correlated, weights
from test_gguf import read as read_gguf
from test_gguf import save as save_gguf

import mxcvt
from mxcvt import calibrate

Q, DOWN = "model.layers.0.self_attn.q_proj", "model.layers.1.mlp.down_proj"
OUTSIDE = "model.embed_tokens.weight", "lm_head.weight"
FROZEN = Path(__file__).resolve().parents[1] / "frozen/stored"


def collect(tensors, tokens=512, rank=4, rename=str):
    """Each matrix has an input of its own. Returns the statistics by the names given."""
    model, found = torch.nn.Module(), {}
    matrices = {name: w for name, w in tensors.items() if w.ndim == 2 and name not in OUTSIDE}
    for name, weight in matrices.items():
        parent = model
        *path, leaf = rename(name).removesuffix(".weight").split(".")
        for part in path:
            if not hasattr(parent, part):
                parent.add_module(part, torch.nn.Module())
            parent = getattr(parent, part)
        found[name] = torch.nn.Linear(*reversed(weight.shape), bias=False)
        found[name].weight.data = weight.float()
        parent.add_module(leaf, found[name])
    with calibrate.collect(model, rank) as statistics:
        for seed, layer in enumerate(found.values()):
            layer(correlated(tokens, layer.in_features, seed))
    statistics.save("stats")
    return {name: statistics[rename(name)] for name in matrices}


def quantize(*flags, source="in", out="out", stats="stats"):
    return run("quantize", source, out, "--force", f"--calibration={stats}", *flags)


def decoded(path="out"):
    run("dequantize", path, "back.safetensors", "--force", "--dtype=f32")
    return load_file("back.safetensors")


def round_trip(weight, format, s, **options):
    q = mxcvt.quantize(weight, format, calibration=s, **options)
    return mxcvt.dequantize(q, torch.float32)


def assert_close(actual, expected):
    """But for the last bit of a tensor scale that is stored as its reciprocal."""
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=0)


UNSCALED = {"tensor_scale": 1, "scale_rule": "search_subnormal"}


@pytest.mark.parametrize(
    ("format", "layout", "options"),
    [
        ("nvfp4", "compressed-tensors", {}),
        ("mxfp4", "compressed-tensors", {}),
        ("mxfp6", "compressed-tensors", {}),
        ("nvfp4", "modelopt", {}),
        ("nvfp4", "mlx", UNSCALED),
        ("nvfp4", "comfyui", {}),
        ("mxfp6_e3m2", "mxcvt", {}),
    ],
)
def test_each_layout_has_the_librarys_values(format, layout, options):
    tensors, found = load(save_model(rows=200)), collect(model_tensors(rows=200))
    result = quantize(f"--format={format}", f"--layout={layout}", "--threads=3")
    assert f"{format} with error feedback, in the {layout} layout: 14 of" in result.stdout
    assert "warning" not in result.stderr
    name = f"{DOWN}.weight"
    assert_close(decoded()[name], round_trip(tensors[name], format, found[name], **options))


@pytest.mark.parametrize(
    ("layout", "shape"), [("comfyui", (150, 9000)), ("mxcvt", (40, 40001)), ("mxcvt", (2100, 70))]
)
def test_long_and_ragged_rows(layout, shape):
    tensors = {"blocks.0.fc.weight": weights(*shape)}
    save_file(tensors, "in.safetensors")
    [(name, s)] = collect(tensors).items()
    quantize(
        "--format=nvfp4",
        f"--layout={layout}",
        "--include=*",
        source="in.safetensors",
        out="out.safetensors",
    )
    assert_close(decoded("out.safetensors")[name], round_trip(tensors[name], "nvfp4", s))


def test_rows_past_the_limit_are_reported():
    tensors = {"blocks.0.fc.weight": weights(2, 65600), "blocks.1.fc.weight": weights(2, 64)}
    save_file(tensors, "in.safetensors")
    collect(tensors, 32, 0)
    result = quantize("--format=nvfp4", source="in.safetensors", out="out.safetensors")
    assert "1 of 2 matrices have no usable statistics" in result.stderr


class Experts(torch.nn.Module):
    """As transformers holds them, under names that no file has."""

    def __init__(self, tensors, module):
        super().__init__()
        self.stacks = torch.nn.ParameterList(
            tensors[f"{module}.{leaf}"].float() for leaf in ("gate_up_proj", "down_proj")
        )

    def forward(self, expert, tokens):
        for seed, stack in enumerate(self.stacks, 2 * expert):
            torch.nn.functional.linear(correlated(tokens, 128, seed), stack[expert])


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("layout", ["compressed-tensors", "mlx", "mxcvt"])
def test_each_expert_gets_its_own_or_none(layout, stacked):
    module = "model.layers.1.mlp.experts"
    tensors = model_tensors(3, stacked=True)
    model = Experts(tensors, module)
    with calibrate.collect(model, 4) as found:
        for expert, tokens in enumerate([600, 5, 100]):
            model(expert, tokens)
    found.save("stats")
    save_model(experts=3, stacked=stacked)
    result = quantize("--format=mxfp4", f"--layout={layout}")
    assert "have no usable statistics in stats, and are rounded without" in result.stderr

    back = decoded()
    for expert in range(3):
        for number, (leaf, parts) in enumerate([("gate_up", ["gate", "up"]), ("down", ["down"])]):
            s = found.get(f"stacks.{number}[{expert}]")
            assert (s is None) == (expert == 1)
            expected = round_trip(
                tensors[f"{module}.{leaf}_proj"][expert],
                "mxfp4",
                s,
                scale_rule="search" if s else "even",
            )
            apart = [back.get(f"{module}.{expert}.{part}_proj.weight") for part in parts]
            assert torch.equal(
                back[f"{module}.{leaf}_proj"][expert] if apart[0] is None else torch.cat(apart),
                expected,
            )


def test_gpt_oss_stacks_are_transposed_and_interleaved():
    module = "model.layers.0.mlp.experts"
    tensors = {
        f"{module}.gate_up_proj": weights(2, 128, 256),
        f"{module}.down_proj": weights(2, 128, 128, seed=1),
    }
    save_folder(Path("in"), tensors, config={"model_type": "gpt_oss"})
    model = Experts({name: stack.mT for name, stack in tensors.items()}, module)
    with calibrate.collect(model, 4) as found:
        model(0, 600), model(1, 600)
    found.save("stats")
    assert "warning" not in quantize("--format=mxfp4").stderr
    expected = round_trip(tensors[f"{module}.gate_up_proj"][1].T, "mxfp4", found["stacks.0[1]"])
    assert torch.equal(decoded()[f"{module}.gate_up_proj"][1].T, expected)


def test_gguf_has_other_names_and_another_order_of_rows():
    weight = weights(64, 128)
    [s] = collect({f"{Q}.weight": weight}).values()
    permuted = weight.view(2, 2, 16, 128).transpose(1, 2).reshape(64, 128).half()
    save_gguf({"blk.0.attn_q.weight": permuted.numpy()})
    quantize("--format=nvfp4", source="in.gguf", out="out.gguf")
    expected = mxcvt.quantize(permuted, "nvfp4", packing="gguf", calibration=s)
    assert (
        read_gguf("out.gguf")["blk.0.attn_q.weight"].data.tobytes()
        == expected.data.numpy().tobytes()
    )


def test_like_and_quantized_inputs():
    save_model()
    collect(model_tensors())
    quantize("--format=nvfp4", out="base")
    quantize("--like=base")
    assert snapshot(Path("out"))["model.safetensors"] == snapshot(Path("base"))["model.safetensors"]
    run("quantize", "in", "fp8", "--format=fp8_block")
    assert "14 of" in quantize("--format=mxfp4", source="fp8").stdout


def test_weights_without_statistics_are_rounded_as_ever():
    save_model()
    collect({name: w for name, w in model_tensors().items() if ".1.mlp." not in name})
    result = quantize("--format=nvfp4")
    assert "3 of 14 matrices have no usable statistics" in result.stderr
    assert f"such as {DOWN}" in result.stderr
    run("quantize", "in", "plain", "--format=nvfp4")
    ours, plain = load(Path("out")), load(Path("plain"))
    for name in (name for name in plain if name.endswith("_packed")):
        assert torch.equal(ours[name], plain[name]) == (".1.mlp." in name)


def test_twins_under_other_names_get_no_guess():
    tensors = {f"{Q}.weight": weights(32, 64), f"{DOWN}.weight": weights(32, 64, seed=1)}
    save_folder(Path("in"), tensors)
    collect(tensors | {"twin.weight": tensors[f"{Q}.weight"]}, rename=lambda name: f"other.{name}")
    assert (
        f"1 of 2 matrices have no usable statistics in stats, and are rounded without, such as {Q}"
        in quantize("--format=nvfp4").stderr
    )


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
@pytest.mark.parametrize(
    ("count", "rows", "cols", "limit"), [(44, 1, 8192, 128), (2, 384, 1 << 16, 256)]
)
def test_memory_holds_few_tables_at_once(count, rows, cols, limit):
    """Many tables, whose sum is 420 MB; and the largest ones, with rows for every thread."""
    tensors = {f"blocks.{i}.fc.weight": weights(rows, cols, seed=i) for i in range(count)}
    save_file(tensors, "in.safetensors")
    record = {"version": 1, "weights": {name: {"input": name} for name in tensors}}
    arrays = {f"{name}.mean_squares": torch.ones(cols) for name in tensors}
    arrays |= {f"{name}.factors": weights(cols, 128) for name in tensors}
    save_file(arrays, "stats", {"mxcvt_statistics": json.dumps(record)})
    flags = "--format=nvfp4", "--calibration=stats", "--threads=12"
    assert peak_megabytes("quantize", "in.safetensors", "out.safetensors", *flags) < limit


@pytest.mark.parametrize(("version", "model"), [(1, "original"), (2, "llama")])
def test_statistics_of_every_version_open(version, model):
    stats = FROZEN / f"statistics-{version}.safetensors"
    result = quantize("--format=nvfp4", "--activations=static", source=FROZEN / model, stats=stats)
    assert "with error feedback" in result.stdout
    assert "statistics" not in result.stderr
    assert {s.factors.shape[1] for s in calibrate.load(stats).values()} == {2}
    assert ("calibrated on" in result.stdout) == (version > 1)


def test_version_2_has_its_source_and_the_ranges_of_the_cache():
    stats = FROZEN / "statistics-2.safetensors"
    said = quantize("--format=nvfp4", "--kv-cache=fp8", source=FROZEN / "llama", stats=stats).stdout
    assert "calibrated on 512 tokens of a.jsonl, collected from llama with seed 3" in said
    assert "scales for an FP8 KV cache, in the compressed-tensors layout: 2 of" in said
    scale = load(Path("out"))["model.layers.0.self_attn.v_scale"]
    assert float(scale) == pytest.approx(2 * 3.875 / 448)
    assert calibrate.load(stats).cache_ranges == {"model.layers.0.self_attn": (4.15625, 3.875)}


# ---- Refusals ----


def refused(*flags, status=1, stats="stats"):
    message = refusal(
        "quantize", "in", "out", "--format=nvfp4", f"--calibration={stats}", *flags, status=status
    )
    assert not Path("out").exists()
    return message


@pytest.mark.parametrize(
    ("other", "rename", "message"),
    [
        ({"seed": 99}, str, "has other values there"),
        ({"cols": 64}, str, "has 64 columns there, and 128 here"),
        ({"seed": 99}, lambda name: f"other.{name}", "fit none of the weights"),
    ],
)
def test_another_models_statistics(other, rename, message):
    save_model()
    collect(model_tensors(**other), 32, 0, rename)
    assert "another model's statistics" in refused()
    assert message in refused("--dry-run")


def spoil(change):
    save_model()
    collect(model_tensors())
    tensors, record = (
        load_file("stats"),
        json.loads(read_raw(Path("stats"))[0]["__metadata__"]["mxcvt_statistics"]),
    )
    change(tensors, record)
    save_file(tensors, "spoilt", {"mxcvt_statistics": json.dumps(record)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, _: t[f"{DOWN}.weight.factors"][-1].fill_(torch.nan), "holds NaN or Inf"),
        (lambda t, _: t[f"{DOWN}.weight.mean_squares"][-1].fill_(torch.inf), "holds NaN or Inf"),
        (lambda t, _: t[f"{DOWN}.weight.amax"].fill_(torch.inf), "holds NaN or Inf"),
        (lambda t, _: t[f"{DOWN}.weight.mean_squares"].neg_(), "unusable statistics"),
        (lambda t, _: t.update({f"{Q}.weight.factors": torch.ones(4, 128)}), "do not fit"),
        (lambda t, _: t.update({f"{Q}.weight.factors": torch.ones(128, 129)}), "limit of 128"),
        (lambda t, _: t.pop(f"{Q}.weight.mean_squares"), "lacks the input"),
        (lambda _, record: record.update(version=3), "newer mxcvt"),
    ],
)
def test_damaged_statistics(change, message):
    spoil(change)
    assert message in refused(stats="spoilt")


def test_mistakes_in_the_command_line():
    save_model()
    collect(model_tensors(), 32, 0)
    assert "holds no statistics" in refused(stats="in/model.safetensors")
    assert "is a folder" in refused(stats="in")
    assert "no --scale-rule amax" in refused("--scale-rule=amax", status=2)
    assert "not for the mlx layout" in refused("--layout=mlx", "--activations=static", status=2)
    assert "no static activations" in refused("--format=mxfp4", "--activations=static", status=2)
    assert "--calibration" in refusal(
        "quantize", "in", "out", "--format=nvfp4", "--activations=static", status=2
    )
    assert "is the input" in refusal(
        "quantize",
        "in/model.safetensors",
        "stats",
        "--format=nvfp4",
        "--calibration=stats",
        "--force",
    )
    assert "--calibration has no effect" in refused("--format=fp8_channel")


# ---- llama.cpp's importance matrices ----


def save_imatrix(sums, form, counts=None):
    """`sums` are [matrices, cols], by the module's name."""
    if form == "dat":
        content = struct.pack("<i", len(sums))
        for module, values in sums.items():
            name = f"{module}.weight".encode()
            content += struct.pack("<i", len(name)) + name + struct.pack("<2i", 7, values.numel())
            content += values.numpy().tobytes()
        Path("stats").write_bytes(content + struct.pack("<2i", 7, 4) + b"text")
        return
    tensors = {f"{module}.weight.in_sum2": values.numpy() for module, values in sums.items()}
    for module, values in sums.items():
        tensors[f"{module}.weight.counts"] = torch.tensor(counts or [99.0] * len(values))[
            :, None
        ].numpy()
    save_gguf(tensors, "imatrix", path=Path("stats"))


def importances(matrices, seed=0):
    return correlated(matrices, 128, seed).square()


@pytest.mark.parametrize("form", ["gguf", "dat"])
def test_an_imatrix_for_gguf(form):
    tensors = {"blk.0.ffn_up": weights(40, 128), "blk.0.ffn_down_exps": weights(3, 8, 128, seed=1)}
    sums = {"blk.0.ffn_up": importances(1), "blk.0.ffn_down_exps": importances(3, 1)}
    save_gguf({f"{module}.weight": w.float().numpy() for module, w in tensors.items()})
    save_imatrix(sums, form)
    result = quantize("--format=mxfp4", source="in.gguf", out="out.gguf")
    assert "mxfp4 with each input's importance" in result.stdout
    for module, w in tensors.items():
        stored = read_gguf("out.gguf")[f"{module}.weight"]
        values = torch.tensor(gguf.dequantize(stored.data, stored.tensor_type))
        for found, matrix, row in zip(
            values.view(-1, *w.shape[-2:]), w.view(-1, *w.shape[-2:]), sums[module], strict=True
        ):
            assert torch.equal(found, round_trip(matrix, "mxfp4", mxcvt.Statistics(row)))


@pytest.mark.parametrize("stacked", [False, True])
def test_an_imatrix_for_safetensors(stacked):
    save_model(experts=3, stacked=stacked)
    leaves = {"attn_q": 1, "attn_k": 1, "attn_v": 1, "attn_output": 1}
    leaves |= {"ffn_gate_exps": 3, "ffn_up_exps": 3, "ffn_down_exps": 3}
    names = [(f"blk.{i}.{leaf}", count) for i in range(2) for leaf, count in leaves.items()]
    sums = {name: importances(count, seed) for seed, (name, count) in enumerate(names)}
    save_imatrix(sums, "gguf", counts=[99.0, 0, 99])
    assert "6 of 26 matrices have no usable" in quantize("--format=mxfp4").stderr
    stored, tensors = load(Path("out")), model_tensors(3)
    for module, row in {
        "model.layers.1.self_attn.o_proj": sums["blk.1.attn_output"][0],
        "model.layers.0.mlp.experts.2.up_proj": sums["blk.0.ffn_up_exps"][2],
    }.items():
        expected = mxcvt.quantize(
            tensors[f"{module}.weight"], "mxfp4", calibration=mxcvt.Statistics(row)
        )
        assert torch.equal(stored[f"{module}.weight_packed"], expected.data)


@pytest.mark.parametrize("form", ["gguf", "dat"])
@pytest.mark.parametrize(
    ("sums", "flags", "message"),
    [
        ({"blk.0.attn_q": torch.ones(1, 256)}, [], "does not fit"),
        ({"blk.0.attn_q": torch.ones(1, 128), "blk.2.attn_q": torch.ones(1, 128)}, [], "3 blocks"),
        ({"blk.0.attn_q": torch.ones(1, 128) / 0}, [], "holds NaN or Inf"),
        ({"blk.0.attn_q": torch.ones(1, 128)}, ["--activations=static"], "lacks the maxima"),
    ],
)
def test_an_imatrix_is_refused(form, sums, flags, message):
    save_model()
    save_imatrix(sums, form)
    assert message in refused(*flags)
    Path("stats").write_bytes(Path("stats").read_bytes()[:-100])
    assert "truncated" in refused()


# ---- Static activations ----


@pytest.mark.parametrize(
    ("format", "layout", "suffix", "largest"),
    [
        ("nvfp4", "compressed-tensors", "input_global_scale", 2688),
        ("fp8_tensor", "compressed-tensors", "input_scale", 448),
        ("fp8_channel", "compressed-tensors", "input_scale", 448),
        ("nvfp4", "modelopt", "input_scale", 2688),
        ("fp8_tensor", "fp8", "input_scale", 448),
        ("fp8_tensor", "comfyui", "input_scale", 448),
    ],
)
def test_static_scales_cover_what_was_seen(format, layout, suffix, largest):
    save_model()
    found = collect(model_tensors(), 32, 0)
    result = quantize(f"--format={format}", f"--layout={layout}", "--activations=static")
    assert "fixed scales" not in result.stderr
    stored = load(Path("out"))
    fused = "q" if layout == "comfyui" else "qkv"
    for module, sources in ((DOWN, [DOWN]), (Q, [Q.replace("q_", f"{part}_") for part in fused])):
        scale = float(stored[f"{module}.{suffix}"]) ** (-1 if "global" in suffix else 1)
        assert scale * largest == pytest.approx(2 * max(found[f"{m}.weight"].amax for m in sources))
    if layout == "compressed-tensors":
        declared = settings_of("out")["config_groups"]["group_0"]["input_activations"]
        expected = ("local", "tensor_group") if format == "nvfp4" else (False, "tensor")
        assert (declared["dynamic"], declared["strategy"]) == expected
    assert not any("input" in name for name in decoded())


def test_an_expert_without_statistics_takes_its_layers_scale():
    save_model(experts=3)
    tensors = {
        n: w
        for n, w in model_tensors(3).items()
        if "experts.1" not in n and "1.self_attn.o" not in n
    }
    found = collect(tensors, 32, 0)
    result = quantize("--format=fp8_tensor", "--activations=static")
    assert (
        "of 1 weights without statistics, such as model.layers.1.self_attn.o_proj" in result.stderr
    )
    module = "model.layers.0.mlp.experts"
    amax = max(found[f"{module}.{i}.down_proj.weight"].amax for i in (0, 2))
    scales = [float(load(Path("out"))[f"{module}.{i}.down_proj.input_scale"]) for i in range(3)]
    assert scales == pytest.approx([2 * amax / 448] * 3)
    assert "no static activations" in refusal(
        "quantize",
        "in",
        "other",
        "--format=fp8_channel",
        "--activations=static",
        "--calibration=stats",
        status=2,
    )
