"""GGUF in and out, as the gguf package reads and writes it."""

import resource
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from command import refusal, run, run_json, snapshot
from gguf import GGMLQuantizationType as Type
from samples import weights

import mxcvt

IN, OUT, BACK = Path("in.gguf"), Path("out.gguf"), Path("back.gguf")
UP, EXPERTS = "blk.0.ffn_up", "blk.0.ffn_down_exps"
TABLES = {"token_embd.weight": (7, 64), "output.weight": (7, 64)}
WIDE = {
    "blk.0.attn_norm.weight": (63,),
    "blk.0.ffn_gate_inp.weight": (3, 64),
    "blk.0.ssm_conv1d.weight": (4, 64),
    "blk.0.new_kind.weight": (4, 64),
    "blk.0.attn_k.weight": (5, 48),
}
SHAPES = TABLES | WIDE | {f"{UP}.weight": (1100, 192), f"{EXPERTS}.weight": (3, 5, 64)}
TENSORS = {
    name: weights(*s, dtype=torch.float16, seed=len(name)).numpy() for name, s in SHAPES.items()
}
CHANGED = {
    "general.file_type",
    "general.quantization_version",
    "GGUF.tensor_count",
    "GGUF.kv_count",
}


def save(tensors=TENSORS, architecture="llama", alignment=None, path=IN, **options):
    """A tensor may be a pair of its bytes and its type."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_file_type(1)
    writer.add_token_list([b"a", b"\xff\0", b"long" * 20000])
    writer.add_array("numbers", [1.5, -2.0])
    writer.add_int8("negative", -3)
    writer.add_bool("flag", True)
    for name, x in tensors.items():
        writer.add_tensor(name, *([x[0], None, x[1]] if isinstance(x, tuple) else [x]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def metadata(path):
    fields = gguf.GGUFReader(path).fields
    return {
        key: (f.types, [bytes(p) for p in f.parts])
        for key, f in fields.items()
        if key not in CHANGED
    }


def value(path, key):
    return gguf.GGUFReader(path).fields[key].contents()


def as_llama_cpp_sees(tensors, module):
    weight, scale = tensors[f"{module}.weight"], tensors.get(f"{module}.scale")
    x = gguf.dequantize(weight.data, weight.tensor_type)
    return x * scale.data.reshape(-1, *[1] * (x.ndim - 1)) if scale else x


@pytest.mark.parametrize("alignment", [None, 8, 256])
@pytest.mark.parametrize(
    ("format", "rule", "file_type"), [("mxfp4", "even", 38), ("nvfp4", "search", 39)]
)
def test_quantize_and_back(format, rule, file_type, alignment):
    save(alignment=alignment)
    assert "loads in llama.cpp" in run("quantize", IN, OUT, "--format", format).stdout
    run("dequantize", OUT, BACK, "--dtype=f32")
    assert metadata(IN) == metadata(OUT) == metadata(BACK)
    assert [value(path, "general.file_type") for path in (OUT, BACK)] == [file_type, 0]
    assert OUT.stat().st_size % (alignment or 32) == 0

    stored, back = read(OUT), read(BACK)
    assert [*back] == [*TENSORS]
    assert all(tensor.data_offset % (alignment or 32) == 0 for tensor in stored.values())
    for name in WIDE:
        np.testing.assert_array_equal(stored[name].data, TENSORS[name])
    for name in TABLES:
        np.testing.assert_array_equal(stored[name].data, in_type(name, Type.Q8_0)[name][0])
    for module in (UP, EXPERTS):
        q = mxcvt.quantize(TENSORS[f"{module}.weight"], format, scale_rule=rule)
        expected = mxcvt.dequantize(q, "f32")
        assert stored[f"{module}.weight"].tensor_type == Type[format.upper()]
        np.testing.assert_allclose(as_llama_cpp_sees(stored, module), expected, rtol=2e-7)
        np.testing.assert_array_equal(back[f"{module}.weight"].data, expected)
    if format == "nvfp4":
        assert [stored[f"{m}.scale"].data.shape for m in (UP, EXPERTS)] == [(1,), (3,)]

    info = run_json("info", OUT)
    assert (info["layout"], info["model_type"], info["formats"][format]["tensors"]) == (
        "gguf",
        "llama",
        2,
    )
    assert 18 < run_json("compare", IN, OUT)["changed"]["snr_db"] < 23


@pytest.mark.parametrize(
    ("architecture", "more"),
    [
        ("phi3", {}),
        ("qwen35", {"blk.0.nextn.eh_proj.weight": np.ones((2, 64), "f")}),
        ("llama", {f"{UP}.bias": np.ones(1100, "f")}),
        ("bitnet", {f"{UP}.scale": np.full(1, 3, "f")}),
    ],
)
def test_no_tensor_scale_where_llama_cpp_would_misapply_it(architecture, more):
    save(TENSORS | more, architecture)
    run("quantize", IN, OUT, "--format=nvfp4")
    assert {name for name in read(OUT) if UP in name or name in more} == {f"{UP}.weight", *more}
    errors = {t["name"]: t["snr_db"] for t in run_json("compare", IN, OUT)["tensors"]}
    assert errors[f"{UP}.weight"] > 20.5
    run("dequantize", OUT, BACK)
    assert read(BACK).keys() == read(IN).keys()


def test_each_experts_own_scale_is_applied_and_kept():
    codes = mxcvt.quantize(TENSORS[f"{EXPERTS}.weight"], "nvfp4", packing="gguf").data
    own = {
        f"{EXPERTS}.weight": (codes, Type.NVFP4),
        f"{EXPERTS}.scale": np.array([1, 2, 0.25], "f"),
    }
    save(TENSORS | own, "other")
    run("dequantize", IN, BACK, "--dtype=f32")
    np.testing.assert_array_equal(
        read(BACK)[f"{EXPERTS}.weight"].data, as_llama_cpp_sees(read(IN), EXPERTS)
    )
    assert "codes unchanged" in run("quantize", IN, OUT, "--format=nvfp4").stdout
    for name in own:
        np.testing.assert_array_equal(read(OUT)[name].data, read(IN)[name].data)


def in_type(name, kind):
    return {name: (gguf.quantize(TENSORS[name].astype("f"), kind), kind)}


def test_llama_cpps_other_types_are_copied():
    other = in_type(f"{UP}.weight", Type.Q4_0)
    save(TENSORS | other)
    assert "in Q4_0, which mxcvt does not decode" in refusal("dequantize", IN, BACK)
    assert "does not decode" in run("quantize", IN, OUT, "--format=mxfp4").stdout
    assert "are copied" in run("dequantize", OUT, BACK).stderr
    np.testing.assert_array_equal(read(BACK)[f"{UP}.weight"].data, other[f"{UP}.weight"][0])


def test_q8_0_is_decoded_and_quantized_again_and_is_otherwise_copied():
    names = [f"{UP}.weight", f"{EXPERTS}.weight", "token_embd.weight"]
    stored = {name: in_type(name, Type.Q8_0)[name] for name in names}
    save(TENSORS | stored)
    assert "are copied" not in run("dequantize", IN, BACK, "--dtype=f32").stderr
    for name, (data, kind) in stored.items():
        np.testing.assert_array_equal(read(BACK)[name].data, gguf.dequantize(data, kind))
    assert run_json("compare", BACK, IN)["overall"]["max_error"] == 0

    run("quantize", IN, OUT, "--format=nvfp4")
    run("quantize", BACK, "expected.gguf", "--format=nvfp4")
    for name in names[:2]:
        assert read(OUT)[name].tensor_type == Type.NVFP4
        np.testing.assert_array_equal(read(OUT)[name].data, read("expected.gguf")[name].data)
    np.testing.assert_array_equal(read(OUT)[names[2]].data, stored[names[2]][0])


@pytest.mark.parametrize("length", [64, 2**20 + 160])
def test_a_vector_in_q8_0(length):
    norm, x = "blk.0.attn_norm.weight", weights(1, length, dtype=torch.float32).numpy()[0]
    codes = gguf.quantize(x, Type.Q8_0)
    save({norm: (codes, Type.Q8_0)})
    run("dequantize", IN, BACK, "--dtype=f32")
    np.testing.assert_array_equal(read(BACK)[norm].data, gguf.dequantize(codes, Type.Q8_0))
    assert run_json("compare", BACK, IN)["overall"]["max_error"] == 0

    save({norm: x}, path=Path("wide.gguf"))
    for source in ("wide.gguf", IN):
        run("quantize", source, OUT, "--like", IN, "--force")
        np.testing.assert_array_equal(read(OUT)[norm].data, codes)


@pytest.mark.parametrize("dims", [(64, 0), (0, 2), (64, 0, 2), (64, 2, 0)])
@pytest.mark.parametrize("kind", [Type.Q8_0, Type.MXFP4, Type.NVFP4])
def test_an_empty_quantized_tensor_is_read_but_not_written(kind, dims):
    start = header(tensors=[tensor(dims, kind, called=f"{UP}.weight".encode())])
    IN.write_bytes(start + bytes(-len(start) % 32))
    run("dequantize", IN, BACK)
    assert [each["shape"] for each in run_json("info", BACK)["tensors"]] == [[*dims[::-1]]]
    assert "is quantized but empty" in refusal("quantize", BACK, OUT, "--like", IN)


@pytest.mark.parametrize("shape", [(1100, 192), (2, 2**20 + 160)])
def test_q8_0_has_llama_cpps_bytes(shape):
    x = weights(*shape, dtype=torch.float32).numpy()
    just_under_half = np.nextafter(np.float32(0.5), 0)
    x[0, :32] = [127, just_under_half, -just_under_half, *np.arange(29) - 14.5]
    x[0, 32:64], x[0, 64:96], x[1, :32], x[1, 32] = 0, x[0, 64:96] * 1e-4, x[1, :32] * 1e-30, 8e6
    save({f"{UP}.weight": x})
    run("quantize", IN, OUT, "--format=Q8_0")
    np.testing.assert_array_equal(read(OUT)[f"{UP}.weight"].data, gguf.quantize(x, Type.Q8_0))
    assert value(OUT, "general.file_type") == 7


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "NaN"), (-9e6, "too large for q8_0")])
def test_what_q8_0_cannot_hold_is_refused(bad, cause):
    save(TENSORS | {"output.weight": np.full((2, 32), bad, "f")})
    assert cause in refusal("quantize", IN, OUT, "--format=nvfp4")
    assert not OUT.exists()


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ("--format=nvfp4", "Q8_0 Q8_0 NVFP4"),
        ("--format=nvfp4 --skip=token_embd --skip=output", "F16 F16 NVFP4"),
        ("--format=nvfp4 --include=output", "Q8_0 NVFP4 NVFP4"),
        ("--format=nvfp4 --only=blk.*", "F16 F16 NVFP4"),
        ("--format=nvfp4 --only=output", "F16 Q8_0 F16"),
        ("--format=mxfp4 --set=*_up=q8_0", "Q8_0 Q8_0 Q8_0"),
        ("--set=output=q8_0 --set=*_up=mxfp4", "F16 Q8_0 MXFP4"),
    ],
)
def test_which_weights_get_q8_0(flags, types):
    save()
    run("quantize", IN, OUT, *flags.split())
    stored = read(OUT)
    assert [stored[name].tensor_type.name for name in (*TABLES, f"{UP}.weight")] == types.split()
    run("quantize", IN, BACK, "--like", OUT)
    assert BACK.read_bytes() == OUT.read_bytes()


def test_large_embeddings_neither_name_the_file_nor_hide_that_nothing_else_is_quantized():
    tables = {"token_embd.weight": np.ones((9000, 64), "f")}
    save(TENSORS | tables)
    run("quantize", IN, OUT, "--format=nvfp4")
    assert value(OUT, "general.file_type") == 39
    save(tables | in_type(f"{UP}.weight", Type.Q4_0))
    assert "nothing to quantize" in refusal("quantize", IN, BACK, "--format=nvfp4")


def test_every_type_has_its_size():
    sizes = {
        t: size for t, size in gguf.GGML_QUANT_SIZES.items() if t != Type.Q8_1
    }  # never in a file
    save({t.name: (np.zeros((3, 256 // n * size), np.uint8), t) for t, (n, size) in sizes.items()})
    found = {t["name"]: t["bytes"] for t in run_json("info", IN)["tensors"]}
    assert found == {name: t.n_bytes for name, t in read(IN).items()}


def test_selection():
    save()
    run("quantize", IN, OUT, "--format=nvfp4", "--include=*", "--set=*_exps=mxfp4", "--skip=output")
    types = {
        name: t.tensor_type.name for name, t in read(OUT).items() if "FP4" in t.tensor_type.name
    }
    nvfp4 = ["token_embd", "blk.0.new_kind", UP]
    assert types == {f"{m}.weight": "NVFP4" for m in nvfp4} | {f"{EXPERTS}.weight": "MXFP4"}
    run("quantize", IN, BACK, "--like", OUT)
    assert BACK.read_bytes() == OUT.read_bytes()


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_splits(small_first_shard):
    save()
    run("quantize", IN, "whole.gguf", "--format=nvfp4")
    save(path=Path("part.gguf"), split_max_tensors=4, small_first_shard=small_first_shard)
    parts = sorted(Path().glob("part-*"))
    run("quantize", parts[1], OUT, "--format=nvfp4")
    assert OUT.read_bytes() == Path("whole.gguf").read_bytes()

    outs = [Path(path.name.replace("part", "out")) for path in parts]
    run("quantize", parts[0], outs[0], "--format=nvfp4")
    assert [value(path, "split.no") for path in outs] == [*range(len(parts))]
    assert {value(path, "split.tensors.count") for path in outs} == {len(read(OUT))}
    assert run_json("compare", OUT, outs[0])["overall"]["max_error"] == 0

    outs[0].unlink()
    before = snapshot(Path())
    assert "--force" in refusal("quantize", parts[0], outs[0], "--format=mxfp4")
    assert "is the input" in refusal("quantize", parts[0], parts[0], "--format=mxfp4", "--force")
    assert "any other name joins" in refusal("quantize", IN, outs[0], "--format=mxfp4", status=2)
    assert "missing, though the model has" in refusal("info", outs[1])
    assert snapshot(Path()) == before
    parts[0].rename("renamed.gguf")
    assert "its name must end like" in refusal("info", "renamed.gguf")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quantize in.gguf out.gguf --format mxfp8", "only mxfp4, nvfp4"),
        ("quantize in.gguf out.gguf --format mxfp4 --layout mlx", "stays GGUF"),
        ("quantize in.gguf out.safetensors --format mxfp4", "stays GGUF"),
        ("quantize in.gguf out.gguf --format nvfp4 --activations dynamic", "leaves activations"),
    ],
)
def test_mistakes(arguments, message):
    save()
    assert message in refusal(*arguments.split(), status=2)


# ---- Damage ----


def name(text):
    return struct.pack("<Q", len(text)) + text


def header(pairs=(), tensors=(), version=3):
    return (
        b"GGUF"
        + struct.pack("<IQQ", version, len(tensors), len(pairs))
        + b"".join([*pairs, *tensors])
    )


def tensor(dims=(32,), type=0, offset=0, called=b"t"):
    return name(called) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, type, offset)


DAMAGE = [
    (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
    (header(version=1), "version 1"),
    (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "limit of 1000000 tensors"),
    (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "limit of 65536 keys"),
    (header([struct.pack("<Q", 2**60)]), "limit of 1024 bytes"),
    (header([name(b"k") + struct.pack("<IQ", 8, 2**63)]), "limit of 100000000 bytes"),
    (header([name(b"k") + struct.pack("<IIQ", 9, 8, 2**61)]), "limit of 100000000 bytes"),
    (header([name(b"k") + struct.pack("<IIQ", 9, 9, 1)]), "does not read"),
    (header([name(b"k") + struct.pack("<IB", 0, 1)] * 2), "twice"),
    (header([name(b"general.alignment") + struct.pack("<II", 4, 0)]), "alignment"),
    (header([name(b"general.alignment") + struct.pack("<II", 4, 2**30)]), "alignment"),
    (header(tensors=[tensor([1] * 9)]), "limit of 8 dimensions"),
    (header(tensors=[tensor([2**40, 2**40])]), "impossible shape"),
    (header(tensors=[tensor([2**40])]), "truncated"),
    (header(tensors=[tensor(type=4)]), "the type 4"),
    (header(tensors=[tensor([33, 2], 39)]), "whole blocks"),
    (header(tensors=[tensor(), tensor(called=b"u")]), "overlaps"),
    (header(tensors=[tensor(), tensor(offset=128)]), "two shards hold t"),
    (header(tensors=[tensor(called=b"\xff")]), "UTF-8"),
]


@pytest.mark.parametrize(("content", "message"), DAMAGE, ids=[message for _, message in DAMAGE])
def test_damage_is_refused_quickly(content, message):
    IN.write_bytes(content + bytes(300))
    limit = resource.RLIMIT_CPU, (2, 2)
    assert message in refusal("info", IN, preexec_fn=lambda: resource.setrlimit(*limit))


def test_truncation_anywhere():
    save({f"{UP}.weight": TENSORS[f"{UP}.weight"][:2]})
    content = IN.read_bytes()
    for size in [*range(4, 200, 9), *range(len(content) - 950, len(content), 41)]:
        IN.write_bytes(content[:size])
        assert "truncated" in refusal("quantize", IN, OUT, "--format=mxfp4")


@pytest.mark.parametrize("architecture", ["llama", "gemma3"])
def test_mxfp4_becomes_nvfp4_with_every_value(architecture):
    save(architecture=architecture)
    run("quantize", IN, BACK, "--format=mxfp4")
    run("quantize", BACK, OUT, "--format=nvfp4")
    assert read(OUT)[f"{EXPERTS}.weight"].tensor_type == Type.NVFP4
    assert run_json("compare", BACK, OUT)["overall"]["max_error"] == 0
