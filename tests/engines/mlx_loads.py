"""Loads the command's checkpoints with mlx-lm, and compares their logits with those of their
dequantization. It also reads what mlx-lm writes.

usage: mlx_loads.py MODELS [NAME...]

MODELS holds tiny.py's models, SmolLM2-135M-Instruct and GPT-2.
"""

import json
import sys
from pathlib import Path

from children import Outcome, brief_cause, each_in_a_child, mxcvt

FEWEST_LOADED = 50
FORMATS = ["mxfp4", "mxfp8", "nvfp4"]
CASES = [
    *(f"{name} {f}" for name in ("SmolLM2-135M-Instruct", "qwen3_moe", "mixtral") for f in FORMATS),
    "llama nvfp4 --include=lm_head --include=*embed_tokens",
    "SmolLM2-135M-Instruct nvfp4 --include=*embed_tokens --bits=6",
    "qwen3_moe mxfp4 --bits=7",
    "qwen3_moe nvfp4 --set=*.self_attn.*=mxfp8 --set=*.2.mlp.experts.*=mxfp4 --skip=*.1.mlp.*",
    "qwen3_5_moe+stacked mxfp4",
    *(f"gpt2-published {f} --skip=h.1.*" for f in FORMATS),
]


# mlx-lm expects configs as they were published, and transformers has since renamed or dropped keys.
RENAMED_KEYS = {
    "num_experts": "num_local_experts",
    "num_layers": "num_hidden_layers",
    "block_dim": "hidden_size",
    "block_ff_dim": "intermediate_size",
    "shared_intermediate_size": "intermediate_size",
    "n_ctx": "n_positions",
}
USUAL = {"rope_theta": 1e4, "rope_scaling": None, "partial_rotary_factor": 1.0, "head_dim": 32}
USUAL |= {"tie_word_embeddings": False, "rotary_dim": 32, "global_head_dim": 32}
USUAL |= {"rotary_emb_base": 1e4, "rotary_pct": 1.0, "sliding_window_pattern": 2}


def as_published(config):
    inner = {"text_config": as_published(config["text_config"])} if "text_config" in config else {}
    renamed = {old: config[new] for old, new in RENAMED_KEYS.items() if new in config}
    sizes = {"vocab_size": inner["text_config"]["vocab_size"]} if inner else {}
    if isinstance(heads := config.get("num_attention_heads"), int) and "hidden_size" in config:
        sizes["head_dim"] = config["hidden_size"] // heads
    given = {key: value for key, value in config.items() if value is not None or key not in USUAL}
    return USUAL | renamed | sizes | given | inner


def load(folder):
    """MLX's threads would not survive a fork, so only children import it."""
    from mlx_lm.utils import load_model

    config = json.loads(Path(folder, "config.json").read_text())
    return load_model(Path(folder), model_config=as_published(config))


def logits(folder):
    """In f32, so that only the weights can differ, and on ordinary tokens: SmolLM2 magnifies
    rounding a thousandfold after its special ones."""
    import mlx.core as mx

    model, _ = load(folder)
    model.set_dtype(mx.float32)
    return model(mx.arange(100, 108)[None])


def gap(folder, other):
    found, expected = logits(folder), logits(other)
    return float(((found - expected).square().sum() / expected.square().sum()).sqrt())


def examine(models, case):
    name, *flags = case.split()
    try:
        logits(models / name)
    except Exception as error:
        return Outcome("skip", f"not even wide: {brief_cause(error)}")
    run = mxcvt("quantize", models / name, "out", "--layout=mlx", "--format", *flags)
    if run.returncode:
        return Outcome("refused", run.stderr.splitlines()[-1])
    mxcvt("dequantize", "out", "back").check_returncode()
    if json.loads(mxcvt("compare", models / name, "back", "--json").stdout)["not_compared"]:
        return Outcome("FAIL", "its dequantization has other names")
    try:
        off = gap("out", "back")
    except Exception as error:
        return Outcome("FAIL", brief_cause(error))
    share = run.stdout.splitlines()[0].partition(": ")[2]
    return Outcome("ok" if off < 1e-3 else "FAIL", f"off by {off:.1e}; {share}")


def read_theirs(models, case):
    """What the command would move to another engine must have the original's tensors."""
    from mlx_lm import utils

    name, mode = case.split()
    try:
        model, config = load(models / name)
        bits, group = 8 if mode == "mxfp8" else 4, 16 if mode == "nvfp4" else 32
        model, config = utils.quantize_model(
            model,
            config,
            group,
            bits,
            mode,
            False,
            lambda path, _: name == "llama" or "embed" not in path,
        )
        utils.save_model("theirs", model)
        utils.save_config(config, "theirs/config.json", keep_vision_config=True)
        logits("theirs")
    except Exception as error:
        return Outcome("skip", brief_cause(error))
    mxcvt("dequantize", "theirs", "back").check_returncode()
    if not gap("theirs", "back") < 1e-3:
        return Outcome("FAIL", "it decodes to another model")
    if "MLX changed" in mxcvt("quantize", "theirs", "x", "--format=mxfp4", "--dry-run").stderr:
        return Outcome("ok", "for MLX alone")
    report = json.loads(mxcvt("compare", models / name, "theirs", "--json").stdout)
    unlike = [*report["not_compared"]]
    unlike += [
        t["name"] for t in report["tensors"] if t["max_error"] and not (t["snr_db"] or 0) > 12
    ]
    return (
        Outcome("FAIL", f"changed {unlike[0]}")
        if unlike
        else Outcome("ok", "with the original's tensors")
    )


def gpt_oss(models, _):
    """Against the same weights as mlx-lm itself saves them, since it cannot load them wide."""
    import mlx.core as mx

    mxcvt("quantize", models / "gpt_oss", "out", "--format=mxfp4").check_returncode()
    mxcvt("dequantize", "out", "back").check_returncode()
    down = load("out")[0].layers[0].mlp.experts.down_proj
    wanted = mx.load("back/model.safetensors")["model.layers.0.mlp.experts.down_proj"]
    found = mx.dequantize(down.weight, down.scales, mode="mxfp4").swapaxes(1, 2)
    same = mx.array_equal(found, wanted) and mx.isfinite(logits("out")).all()
    return Outcome("ok" if same else "FAIL")


def small_weights(*_):
    """A large model's are small, and nvfp4 has no tensor scale here."""
    import mlx.core as mx

    x = (mx.random.normal((256, 1024), key=mx.random.key(0)) * 0.01).astype(mx.bfloat16)
    Path("in").mkdir()
    Path("in/config.json").write_text('{"model_type": "llama"}')
    mx.save_safetensors("in/model.safetensors", {"layers.0.up_proj.weight": x})
    mxcvt("quantize", "in", "out", "--format=nvfp4", "--layout=mlx").check_returncode()
    stored = mx.load("out/model.safetensors")
    both = (
        [stored[f"layers.0.up_proj.{part}"] for part in ("weight", "scales")],
        mx.quantize(x, mode="nvfp4"),
    )
    ours, theirs = (
        float((mx.dequantize(*q, mode="nvfp4") - x).astype(mx.float32).square().mean())
        for q in both
    )
    return Outcome("ok" if ours < theirs else "FAIL", f"{ours / theirs:.2f} of MLX's squared error")


def main():
    models, names = Path(sys.argv[1]).resolve(), sys.argv[2:]

    def run(check, cases):
        return each_in_a_child(lambda case: check(models, case), cases)

    failed = False
    if not names:
        published = [f"{name} {mode}" for name in ("llama", "mixtral") for mode in FORMATS]
        for check, cases in (
            (examine, CASES),
            (read_theirs, published),
            (gpt_oss, ["gpt_oss"]),
            (small_weights, ["small weights"]),
        ):
            failed |= run(check, cases)["ok"] < len(cases)
    tiny = sorted(path.parent.name for path in models.glob("[a-z]*/model.safetensors"))
    loaded = run(examine, [f"{name} nvfp4" for name in names or tiny])
    read = run(read_theirs, [f"{name} mxfp8" for name in names or tiny])
    return failed or loaded["FAIL"] or read["FAIL"] or (not names and loaded["ok"] < FEWEST_LOADED)


if __name__ == "__main__":
    sys.exit(bool(main()))
