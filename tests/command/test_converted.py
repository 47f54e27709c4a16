"""Statistics follow what llama.cpp's converter does to a model, or are not used."""

from pathlib import Path

import gguf
import pytest
import torch
from command import refusal, run, save_folder
from samples import weights
from test_calibration import collect, decoded, round_trip, save_imatrix

import mxcvt

OUT_PROJ = "model.layers.0.linear_attn.out_proj.weight"


def save_gguf(architecture, tensors, **settings):
    writer = gguf.GGUFWriter("in.gguf", architecture)
    for key, value in settings.items():
        writer.add_uint32(f"{architecture}.ssm.{key}", value)
    for name, x in tensors.items():
        writer.add_tensor(name, x.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_gguf():
    result = run("quantize", "in.gguf", "out.gguf", "--format=mxfp4", "--calibration=stats")
    tensors = gguf.GGUFReader("out.gguf").tensors
    found = {t.name: torch.tensor(gguf.quants.dequantize(t.data, t.tensor_type)) for t in tensors}
    return result, found


def as_converted(width):
    """Of 2 key heads with 3 value heads each."""
    return torch.arange(6 * width).view(2, 3, width).transpose(0, 1).flatten()


@pytest.mark.parametrize("width", [32, 128])
@pytest.mark.parametrize("architecture", ["qwen35", "qwen3next"])
def test_statistics_follow_reordered_heads(architecture, width):
    x = weights(64, 6 * width)
    s = collect({OUT_PROJ: x})[OUT_PROJ]
    order = as_converted(width) if architecture == "qwen35" else torch.arange(6 * width)
    save_gguf(architecture, {"blk.0.ssm_out.weight": x[:, order]}, group_count=2, time_step_rank=6)
    moved = mxcvt.Statistics(s.mean_squares[order], s.factors[order])
    expected = round_trip(x[:, order], "mxfp4", moved)
    assert torch.equal(quantize_gguf()[1]["blk.0.ssm_out.weight"], expected)


def test_an_unknown_order_gets_no_statistics():
    x, other = weights(64, 768), weights(64, 768, seed=1)
    collect({OUT_PROJ: x, "other.weight": other})
    save_gguf("unheard_of", {"blk.0.ssm_out.weight": x, "blk.0.ffn_up.weight": other})
    assert "ssm_out" in quantize_gguf()[0].stderr


def test_an_imatrix_is_put_back_in_the_original_order():
    x, sums = weights(128, 192), torch.rand(1, 192, generator=torch.Generator().manual_seed(0)) ** 4
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 6}
    save_folder(Path("in"), {OUT_PROJ: x}, config={"model_type": "qwen3_5", "text_config": heads})
    save_imatrix({"blk.0.ssm_out": sums[:, as_converted(32)]}, "gguf")
    run("quantize", "in", "out", "--format=mxfp4", "--calibration=stats")
    assert torch.equal(decoded()[OUT_PROJ], round_trip(x, "mxfp4", mxcvt.Statistics(sums[0])))


def test_parts_of_a_fused_projection_share_its_statistics():
    name, x = "model.layers.0.attention.query_key_value.weight", weights(320, 128)
    s = collect({name: x})[name]
    parts = {
        f"blk.0.attn_{p}.weight": rows
        for p, rows in zip("qkv", x.split([192, 64, 64]), strict=True)
    }
    save_gguf("bailingmoe", parts)
    result, found = quantize_gguf()
    assert result.stderr == ""
    assert torch.equal(torch.cat([found[name] for name in parts]), round_trip(x, "mxfp4", s))


def test_an_imatrix_of_merged_experts_serves_parted_ones():
    save_gguf(
        "qwen3moe", {f"blk.0.ffn_{p}_exps.weight": weights(2, 64, 128) for p in ("gate", "up")}
    )
    save_imatrix({"blk.0.ffn_gate_up_exps": torch.ones(2, 128)}, "gguf")
    assert quantize_gguf()[0].stderr == ""


@pytest.mark.parametrize("container", ["folder", "in.gguf"])
@pytest.mark.parametrize(
    ("modules", "why"),
    [
        ("0.ffn_down 1.ffn_down 2.ffn_down 2.nextn.eh_proj", None),
        ("0.ffn_down 1.ffn_down 2.ffn_down", "it has 3 blocks"),
        ("0.ffn_down", "it lacks block 1"),
        ("1.ffn_down", "it lacks block 0"),
    ],
)
def test_an_imatrix_has_the_models_blocks(container, modules, why):
    x = weights(64, 128)
    save_gguf("llama", {f"blk.{i}.ffn_down.weight": x for i in (0, 1)})
    blocks = "model.layers.0", "model.layers.1", "visual.blocks.5", "mtp.layers.0"
    save_folder(Path("folder"), {f"{block}.mlp.down_proj.weight": x.clone() for block in blocks})
    save_imatrix({f"blk.{module}": torch.ones(1, 128) for module in modules.split()}, "gguf")
    out = "out" if container == "folder" else "out.gguf"
    command = "quantize", container, out, "--format=mxfp4", "--calibration=stats"
    if why:
        assert why in refusal(*command)
    else:
        assert "importance" in run(*command).stdout
