"""Models as their publishers and other tools really leave them."""

import json
from pathlib import Path

import pytest
import torch
from command import (
    INDEX,
    assert_same_tensors,
    load,
    read_json,
    refusal,
    run,
    save_folder,
    small_model,
)
from models import save_model
from samples import weights
from test_gguf import save as save_gguf

import mxcvt

OUT, M = Path("out"), "model.layers.0.mlp.down_proj"
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def ones(*shape):
    return torch.ones(shape).to(torch.float8_e4m3fn)


def dequantized(tensors, **config):
    save_folder(Path("in"), tensors, config=config)
    run("dequantize", "in", OUT, "--dtype=f32")
    return load(OUT)


@pytest.mark.parametrize(("chunks", "rows"), [(2, 1088), (4, 3392), (2, 200), (2, 256)])
def test_mimos_tiles_start_again_in_each_chunk(chunks, rows):
    name, tiles = "model.layers.0.self_attn.qkv_proj.weight", -(-rows // 128)
    scales = torch.arange(1.0, 1 + chunks * tiles)
    tensors = {name: ones(chunks * rows, 128), f"{name}_scale_inv": scales[:, None]}
    found = dequantized(
        tensors, model_type="mimo_v2", num_key_value_heads=chunks, quantization_config=FP8
    )
    row = torch.arange(chunks * rows)
    assert torch.equal(found[name][:, 5], scales[row // rows * tiles + row % rows // 128])


def test_each_matrix_of_a_stack_ends_in_its_own_short_tile():
    name, scales = "model.layers.0.mlp.experts.down_proj", torch.arange(1.0, 7).view(3, 2, 1)
    found = dequantized(
        {name: ones(3, 200, 128), f"{name}_scale_inv": scales}, quantization_config=FP8
    )
    assert torch.equal(found[name][..., :1], scales.repeat_interleave(128, 1)[:, :200])


def test_shards_of_a_table_share_its_scale():
    table = "model.layers.1.ple.ngram_embedding"
    shards = {f"{table}.shard_{i}.weight": ones(64, 160) for i in range(11)}
    found = dequantized(
        shards | {f"{table}.weight_scale": torch.tensor([0.25])}, quantization_config=FP8
    )
    assert_same_tensors(found, {name: torch.full((64, 160), 0.25) for name in shards})


def auto_round(bits, **more):
    settings = {"quant_method": "auto-round", "packing_format": "auto_round:llm_compressor"}
    return (
        settings | {"bits": bits, "act_bits": bits, "group_size": 32, "data_type": "mx_fp"} | more
    )


def as_compressed_tensors(bits):
    described = {"num_bits": bits, "type": "float", "strategy": "tensor_group", "group_size": 32}
    return {
        "quant_method": "compressed-tensors",
        "config_groups": {"group_0": {"weights": described}},
    }


@pytest.mark.parametrize("describe", [auto_round, as_compressed_tensors])
@pytest.mark.parametrize(("bits", "data"), [(4, "weight_packed"), (8, "weight")])
def test_auto_rounds_mx_formats(describe, bits, data):
    q = mxcvt.quantize(weights(64, 128), f"mxfp{bits}")
    tensors = {f"{M}.{data}": q.data, f"{M}.weight_scale": q.scales}
    found = dequantized(tensors, quantization_config=describe(bits))
    assert_same_tensors(found, {f"{M}.weight": mxcvt.dequantize(q, "f32")})
    assert "codes unchanged" in run("repack", "in", "mlx", "--layout=mlx").stdout


@pytest.mark.parametrize("more", [{"data_type": "int"}, {"rotation_config": {"block_size": 32}}])
def test_auto_rounds_others_are_refused(more):
    save_folder(
        Path("in"),
        {f"{M}.weight": ones(8, 32)},
        config={"quantization_config": auto_round(8, **more)},
    )
    assert "AutoRound's" in refusal("dequantize", "in", OUT)


@pytest.mark.parametrize(
    "stale", ["model-00001-of-00009.safetensors", "model-00001-of-00003.safetensors"]
)
def test_mlx_with_the_original_models_index(stale):
    run("quantize", small_model(Path("wide")), "in", "--format=mxfp4", "--layout=mlx")
    run("dequantize", "in", "expected")
    Path("in", INDEX).write_text(json.dumps({"weight_map": {"gone.weight": stale}}))
    run("dequantize", "in", OUT)
    assert_same_tensors(load(OUT), load(Path("expected")))
    assert read_json(OUT / INDEX) == read_json(Path("expected", INDEX))
    Path("in/model-00002-of-00003.safetensors").unlink()
    assert "download" in refusal("dequantize", "in", "partial")


def test_names_in_upper_case():
    save_model()
    run("quantize", "in", "expected", "--format=nvfp4", "--set=*.mlp.*=mxfp8", "--layout=modelopt")
    Path("in/model.safetensors").rename("in/MODEL.SAFETENSORS")
    run("quantize", "in", OUT, "--format=NVFP4", "--set=*.mlp.*=MXFP8", "--layout=ModelOpt")
    assert (OUT / "model.safetensors").read_bytes() == Path(
        "expected/model.safetensors"
    ).read_bytes()
    run("quantize", "in", "ONE.SAFETENSORS", "--format=nvfp4", "--layout=comfyui")
    assert Path("ONE.SAFETENSORS").is_file()
    save_gguf(
        {"blk.0.ffn_up.weight": weights(64, 128, dtype=torch.float32).numpy()}, path=Path("IN.GGUF")
    )
    run("quantize", "IN.GGUF", "OUT.GGUF", "--format=MXFP4")


def test_only_copies_of_the_weights_are_left_behind():
    kept = "optimizer.py optimizer_utils.py faiss.index.json consolidated.md checkpoint-notes.txt"
    stale = "optimizer.pt consolidated.00.pth pytorch_model.bin.index.json PYTORCH_MODEL.BIN"
    save_model()
    for name in f"{kept} {stale}".split():
        Path("in", name).write_text("{}")
    run("quantize", "in", OUT, "--format=nvfp4")
    assert {path.name for path in OUT.iterdir()} == {
        *kept.split(),
        "README.md",
        "config.json",
        "model.safetensors",
    }


def test_a_broken_params_json_is_found_before_anything_is_written():
    save_model()
    Path("in/params.json").write_text('{"quantization": {},}')
    assert "params.json" in refusal("quantize", "in", OUT, "--format=nvfp4", "--dry-run")
    refusal("quantize", "in", OUT, "--format=nvfp4")
    assert not OUT.exists()


@pytest.mark.parametrize("text", ["", "Some text.\n" * 50, '{"text": "a line"}\n'])
def test_text_in_place_of_statistics_names_the_collector(text):
    save_model()
    Path("text").write_text(text)
    assert "mxcvt calibrate" in refusal(
        "quantize", "in", OUT, "--format=nvfp4", "--calibration=text"
    )
