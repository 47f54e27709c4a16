"""--max-shard-size."""

from pathlib import Path

import gguf
import pytest
from command import (
    INDEX,
    assert_same_tensors,
    load,
    read_json,
    refusal,
    run,
    run_json,
    save_folder,
    small_model,
    snapshot,
)
from models import model_tensors, save_model
from safetensors.torch import load_file, save_file
from samples import weights
from test_gguf import read, value
from test_gguf import save as save_gguf

OUT = Path("out")


def sizes(pattern):
    return [path.stat().st_size for path in sorted(Path().glob(pattern))]


def assert_indexed(folder, index=INDEX):
    shards = sorted(folder.glob("*-of-*.safetensors"))
    stem = index.split(".")[0]
    count = len(shards)
    assert [path.name for path in shards] == [
        f"{stem}-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)
    ]
    places = {name: path.name for path in shards for name in load_file(path)}
    assert read_json(folder / index)["weight_map"] == places


@pytest.mark.parametrize("limit", [37_500, 100_000])
@pytest.mark.parametrize("layout", ["compressed-tensors", "modelopt", "mlx", "mxcvt"])
def test_no_file_passes_the_limit_and_no_tensor_changes(layout, limit):
    save_model(experts=2, stacked=True)
    flags = ["--format=nvfp4", f"--layout={layout}"]
    run("quantize", "in", "whole", *flags)
    assert not run("quantize", "in", OUT, *flags, f"--max-shard-size={limit}").stderr
    found = sizes("out/*.safetensors")
    assert max(found) <= limit
    assert 1 < len(found) <= 2 * sum(found) // limit + 1
    assert_indexed(OUT)
    assert_same_tensors(load(OUT), load(Path("whole")))

    run("dequantize", "whole", "a")
    run("dequantize", OUT, "b", "--max-shard-size=150kB")
    assert max(sizes("b/*.safetensors")) <= 150_000
    assert_same_tensors(load(Path("b")), load(Path("a")))


@pytest.mark.parametrize("limit", range(2000, 2600, 101))
def test_headers_count_too(limit):
    tensors = {f"model.layers.{i}.mlp.down_proj.weight": weights(2, 32) for i in range(40)}
    save_folder(Path("in"), {})
    save_file(tensors, "in/model.safetensors", {"note": "long " * 150})
    run("quantize", "in", OUT, "--format=nvfp4", "--layout=mxcvt", f"--max-shard-size={limit}")
    assert limit / 2 < max(sizes("out/*.safetensors")) <= limit


def test_small_shards_are_joined():
    run("quantize", small_model(Path("in")), OUT, "--format=nvfp4")
    expected = load(OUT)
    run("quantize", "in", OUT, "--format=nvfp4", "--max-shard-size=1GB", "--force")
    assert [path.name for path in OUT.glob("model*")] == ["model.safetensors"]
    assert_same_tensors(load(OUT), expected)


def test_the_shards_are_named_after_the_inputs():
    save_model().joinpath("model.safetensors").rename("in/diffusion_pytorch_model.safetensors")
    run("quantize", "in", OUT, "--format=nvfp4", "--max-shard-size=50kB")
    assert_indexed(OUT, "diffusion_pytorch_model.safetensors.index.json")


def test_a_weight_above_the_limit_gets_a_file_and_a_warning():
    result = run("quantize", small_model(Path("in")), OUT, "--format=nvfp4", "--max-shard-size=1")
    assert "down_proj.weight cannot be divided" in result.stderr
    assert len(sizes("out/*.safetensors")) == 3


@pytest.mark.parametrize("has_index", [False, True])
def test_a_file_beside_the_model_keeps_its_name_and_its_loaders(has_index):
    tensors = [*model_tensors().items()]
    save_folder(Path("in"), *map(dict, [tensors[:7], tensors[7:]] if has_index else [tensors]))
    extra = {f"mtp.layers.{i}.fc.weight": weights(128, 128) for i in range(2)}
    save_file(extra, "in/mtp.safetensors")
    result = run("quantize", "in", OUT, "--format=nvfp4", "--max-shard-size=50kB")
    assert "mtp.safetensors passes --max-shard-size" in result.stderr
    assert_same_tensors(load(OUT / "mtp.safetensors"), extra)
    assert ("mtp.safetensors" in read_json(OUT / INDEX)["weight_map"].values()) != has_index


def test_size_counts_the_headers_of_all_the_shards():
    save_model()
    flags = ["--format=nvfp4", "--size=180kB", "--max-shard-size=20kB"]
    report = run_json("quantize", "in", OUT, *flags)
    assert 160_000 < report["bytes"] == sum(sizes("out/*.safetensors")) <= 180_000


@pytest.mark.parametrize("options", [{}, {"alignment": 256}, {"split_max_tensors": 4}])
def test_gguf_is_split(options):
    save_gguf(
        {f"blk.{i}.ffn_up.weight": weights(512, 128).float().numpy() for i in range(9)}, **options
    )
    source = min(Path().glob("in*.gguf"))
    run("quantize", source, "whole.gguf", "--format=nvfp4")
    said = run("quantize", source, "out.gguf", "--format=nvfp4", "--max-shard-size=130kB").stdout
    outs = sorted(Path().glob("out*"))
    assert [path.name for path in outs] == [f"out-0000{i}-of-00004.gguf" for i in range(1, 5)]
    assert f"llama-server -m {outs[0]}" in said
    assert max(sizes("out*")) <= 130_000
    assert [value(path, "split.no") for path in outs] == [0, 1, 2, 3]
    for path in outs:
        fields = gguf.GGUFReader(path).fields
        types = [fields[f"split.{key}"].types[0].name for key in ("no", "count", "tensors.count")]
        assert types == ["UINT16", "UINT16", "INT32"]
        assert ("general.architecture" in fields) == (path == outs[0])
    found = {name: x.data.tobytes() for path in outs for name, x in read(path).items()}
    assert found == {name: x.data.tobytes() for name, x in read("whole.gguf").items()}

    assert "--force" in refusal(
        "quantize", source, "out.gguf", "--format=nvfp4", "--max-shard-size=130kB"
    )
    run("quantize", outs[0], "one.gguf", "--format=nvfp4", "--max-shard-size=1GB")
    assert Path("one.gguf").read_bytes() == Path("whole.gguf").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in out.safetensors --max-shard-size=1GB", "needs IN and OUT to be folders"),
        ("in out --layout=comfyui --max-shard-size=1GB", "always one file"),
        ("in.gguf out-00001-of-00001.gguf --max-shard-size=1GB", "leave the numbers out"),
        ("in out --max-shard-size=0", "--max-shard-size takes a size"),
    ],
)
def test_refusals(arguments, message):
    save_model()
    save_gguf()
    before = snapshot(Path())
    assert message in refusal("quantize", *arguments.split(), "--format=nvfp4", status=2)
    assert snapshot(Path()) == before
