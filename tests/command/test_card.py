"""The model card, as huggingface_hub and a Markdown parser read it."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from command import load, refusal, run, run_json, save_folder, small_model, snapshot
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from models import save_model
from samples import correlated

from mxcvt import calibrate

OUT = Path("out")
SOURCE = """\
---
license: other
license_name: "no"
language: [en, "no"]
library_name: transformers
base_model:
- acme/Pretrained
base_model_relation: finetune
tags: [chat, "2024", ONNX, 4-bit]
extra_gated_prompt: |
  Say "yes".
  ---
  Modèle
model-index:
- name: Tuned
  results: []
---

# Modèle

---
Its text.
"""
HOSTILE = "a'\"`` ``` <b>x</b> [l](http://e.com) *e* _u_ |&amp;\n---\n<!-- /mxcvt -->\n# h\x1b"


def quantize(*flags, card=None, source="in"):
    if not Path(source).exists():
        save_model(source)
    if card is not None:
        Path(source, "README.md").write_bytes(card if isinstance(card, bytes) else card.encode())
    return run("quantize", source, OUT, "--force", "--format=nvfp4", *flags)


def card_of(folder=OUT):
    return ModelCard.load(Path(folder, "README.md"))


def metadata(folder=OUT):
    return card_of(folder).data.to_dict()


def tokens():
    found = MarkdownIt("commonmark").enable("table").parse(card_of().text)
    return [each for token in found for each in (token, *(token.children or ()))]


def save_statistics(**source):
    name = "model.layers.0.mlp.down_proj"
    weight = load(small_model(Path("in"), shards=1))[f"{name}.weight"]
    layer = torch.nn.Linear(256, 64)
    layer.weight.data = weight.float()
    with calibrate.collect(layer) as statistics:
        layer(correlated(512, 256))
    statistics.source = source
    statistics.save("stats")
    return Path("stats").absolute()


def test_the_metadata_describes_the_output():
    quantize("--base-model=acme/Tuned", card=SOURCE)
    assert metadata() == {
        "license": "other",
        "license_name": "no",
        "language": ["en", "no"],
        "extra_gated_prompt": 'Say "yes".\n---\nModèle\n',
        "base_model": "acme/Tuned",
        "base_model_relation": "quantized",
        "library_name": "transformers",
        "tags": ["chat", "2024", "nvfp4", "compressed-tensors", "vllm", "sglang", "mxcvt"],
    }
    assert card_of().text.endswith("<!-- /mxcvt -->\n\n# Modèle\n\n---\nIts text.\n")


def test_a_model_without_a_card_gets_one():
    assert "add --base-model" in quantize().stdout
    assert metadata().keys() == {"base_model_relation", "library_name", "tags"}
    assert "vllm serve MODEL" in card_of().text
    assert "The rest of this card" not in card_of().text


def test_the_inputs_own_base_is_never_taken():
    quantize(card=SOURCE.replace("finetune", "quantized"))
    assert "base_model" not in metadata()


def test_the_hubs_cache_tells_the_base_model():
    snapshots = Path("hub/models--acme--Tuned-1.5_b/snapshots")
    snapshots.mkdir(parents=True)
    assert "--base-model" not in quantize(card=SOURCE, source=f"{snapshots}/12fd/").stdout
    assert metadata()["base_model"] == "acme/Tuned-1.5_b"
    report = run_json("quantize", snapshots / "12fd", "b", "--format=mxfp4", "--base-model=a/b")
    assert report["base_model"] == metadata("b")["base_model"] == "a/b"


@pytest.mark.parametrize("name", ["123", "no", "1.5", "null", "0x1/2", "_a_/b"])
def test_a_base_model_stays_a_string(name):
    quantize("--base-model", f"https://huggingface.co/{name}/")
    assert metadata()["base_model"] == name
    assert "em_open" not in [token.type for token in tokens()]


@pytest.mark.parametrize("name", ["", "a/b/c", "/home/me", "../x", "a: b", "a/b\nlicense: mit"])
def test_a_base_model_must_be_a_name_on_the_hub(name):
    arguments = "quantize", save_model(), OUT, "--format=nvfp4", f"--base-model={name}"
    assert "OWNER/NAME" in refusal(*arguments, status=2)


def test_one_file_has_no_card():
    arguments = "quantize", save_model(), "out.safetensors", "--format=nvfp4"
    assert "only a folder" in refusal(*arguments, "--base-model=a/b", status=2)
    assert "--base-model" not in run(*arguments).stdout
    assert sorted(map(str, Path().iterdir())) == ["in", "out.safetensors"]


@pytest.mark.parametrize(
    ("flags", "inputs", "library", "tags"),
    [
        ("--layout=modelopt", "transformers", "vllm", "nvfp4 modelopt vllm sglang"),
        ("--layout=mlx", "transformers", "mlx", "nvfp4 mlx"),
        ("--layout=comfyui", "diffusers", "diffusion-single-file", "nvfp4 comfyui"),
        ("--layout=mxcvt", "transformers", "mxcvt", "nvfp4"),
        ("--format=mxfp6", "mlx", "transformers", "mxfp6 compressed-tensors vllm"),
        ("--format=fp8_tensor", "setfit", "setfit", "fp8 compressed-tensors vllm sglang"),
    ],
)
def test_the_library_and_the_tags_are_of_engines_that_load_it(flags, inputs, library, tags):
    quantize(flags, card=f"---\nlibrary_name: {inputs}\n---\n")
    assert (metadata()["library_name"], metadata()["tags"]) == (library, [*tags.split(), "mxcvt"])


def test_no_library_is_named_that_would_misread_the_model():
    save_model(experts=2)
    quantize(card="---\nlibrary_name: transformers\n---\n")
    assert metadata()["library_name"] == "vllm"


@pytest.mark.parametrize(
    ("flags", "activations"),
    [
        ("--format=nvfp4", "Not quantized"),
        ("--activations=dynamic", "Quantized, with scales that the checkpoint stores"),
        ("--format=mxfp8", "Quantized, with dynamic scales"),
        ("--format=mxfp8 --activations=none", "Not quantized"),
        ("--format=fp8_block --layout=fp8", "Quantized, with dynamic scales"),
        ("--format=fp8_channel --layout=modelopt", "Quantized, with dynamic scales"),
        ("--format=mxfp8 --layout=mlx", "Not quantized"),
        ("--layout=comfyui", "Quantized, with dynamic scales"),
        ("--layout=comfyui --activations=none", "Not quantized"),
        ("--layout=comfyui --format=fp8_tensor", "Not quantized"),
    ],
)
def test_activations(flags, activations):
    quantize(*flags.split())
    assert re.search(rf"^\| \w*fp\w+ \| [\d.]+% \| {activations} \|$", card_of().text, re.M)


def test_like_claims_no_engine_and_counts_fp8_without_scales():
    quantize()
    run("quantize", "in", "like", "--like", OUT)
    assert metadata("like")["tags"] == ["nvfp4", "compressed-tensors", "mxcvt"]
    assert "--like REF" in card_of("like").text

    tensors = load(small_model(Path("small"), shards=2))
    name = "model.layers.0.mlp.down_proj.weight"
    save_folder(Path("bare"), tensors | {name: tensors[name].to(torch.float8_e4m3fn)})
    run("quantize", "small", "cast", "--like", "bare")
    assert "| FP8 without scales | 50.0% |" in card_of("cast").text
    assert "| Not quantized | 50.0% |" in card_of("cast").text


def test_the_command_has_no_path_and_makes_the_same_files():
    stats = save_statistics(model="acme/Tuned", data="chats.jsonl", tokens=512, seed=3)
    models = Path("private.json").absolute()
    models.write_text('{"version": 1}')
    flags = "--calibration", stats, "--skip", "*'s head", f"--models={models}", "--threads=1"
    quantize(*flags, source=Path("in").absolute())
    text = (OUT / "README.md").read_text()
    assert not re.search(f"private|{Path.cwd().name}|threads|force", text)
    assert "512 tokens of chats.jsonl, collected from acme/Tuned with seed 3" in text

    words = shlex.split(re.search("^mxcvt (.*)", text, re.M)[1])
    places = {"IN": "in", "OUT": "again", "STATS": stats, "FILE": models}
    run(*(places.get(word, word) for word in words))
    assert snapshot(Path("again")) == snapshot(OUT)


def test_users_text_stays_text():
    quantize("--calibration", save_statistics(model="m", data="d"), "--skip=x", card=SOURCE)
    plain, before = [token.type for token in tokens() if token.type != "text"], metadata()
    shutil.rmtree("in")
    stats = save_statistics(model=HOSTILE, data="www.e.com")
    quantize("--calibration", stats, "--skip", HOSTILE + "\udcff", card=SOURCE)
    assert [token.type for token in tokens() if token.type != "text"] == plain
    assert metadata() == before
    shown = HOSTILE.replace("\n", "\\x0a").replace("\x1b", "\\x1b")
    assert any(shown in token.content for token in tokens() if token.type == "text")

    run("dequantize", OUT, "back")
    assert "<b>" not in card_of("back").text


def test_a_second_run_replaces_the_section_and_keeps_the_base():
    stats = save_statistics(model="m", data="chats.jsonl")
    quantize("--base-model=acme/Tuned", "--calibration", stats, card=SOURCE)
    run("repack", OUT, "repacked", "--layout=modelopt")
    data, text = metadata("repacked"), card_of("repacked").text
    assert (data["base_model"], data["library_name"]) == ("acme/Tuned", "vllm")
    assert data["tags"] == ["chat", "2024", "nvfp4", "modelopt", "vllm", "sglang", "mxcvt"]
    assert "chats.jsonl" in text
    assert "compressed-tensors" not in text
    assert text.count("<!-- mxcvt -->") == text.count("Its text.") == 1

    run("quantize", OUT, "rounded", "--format=mxfp8")
    assert "**Calibration:** none" in card_of("rounded").text
    run("dequantize", "repacked", "back")
    assert metadata("back").keys().isdisjoint({"base_model", "base_model_relation"})
    assert metadata("back")["tags"] == ["chat", "2024", "mxcvt"]
    assert metadata("back")["library_name"] == "transformers"
    assert "nvfp4 decoded to bf16" in card_of("back").text


def test_the_notice_of_release_1_1_is_replaced():
    quantize(card="<!-- mxcvt -->\n> Quantized with mxcvt 1.1.0\n<!-- /mxcvt -->\n\n# Model\n")
    assert "> Quantized" not in card_of().text
    assert card_of().text.endswith("\n# Model\n")


@pytest.mark.parametrize(
    "card",
    [
        "\ufeff" + SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", "\r"),
        "\n\n" + SOURCE.replace("\n---\n\n#", "\n--- \n\n#"),
    ],
)
def test_a_card_as_editors_save_it(card):
    quantize(card=SOURCE)
    expected = snapshot(OUT)
    quantize(card=card)
    assert snapshot(OUT) == expected
    Path("in/README.md").rename("in/Readme.MD")
    shutil.rmtree(OUT)
    quantize()
    assert snapshot(OUT) == expected


@pytest.mark.parametrize(
    ("yaml", "kept"),
    [
        (json.dumps({"license": "mit", "tags": "x"}), {"license": "mit"}),
        ("base_model: &b a/b\nmodel_name: *b", {"model_name": "a/b"}),
        ("  license: mit\n  n: 3\n  tags:", {"license": "mit", "n": 3}),
        ("# only a comment", {}),
        ("", {}),
        ("base_model: a/b\nbase_model: a/c\nx: |+\n  y\n\nz: ~", {"x": "y\n\n"}),
    ],
)
def test_any_yaml(yaml, kept):
    assert not quantize(card=f"---\n{yaml}\n---").stderr
    ours = {"base_model_relation", "library_name", "tags"}
    assert {key: value for key, value in metadata().items() if key not in ours} == kept


@pytest.mark.parametrize(
    ("yaml", "problem"),
    [
        ("license: mit\na: b: c", "in line 3"),
        ("A paragraph.", "no keys"),
        ("a: *b", "undefined alias"),
        ("a: " + "[" * 100_000, "100 levels"),
    ],
    ids=["syntax", "prose", "alias", "deep"],
)
def test_broken_metadata_stays_as_text(yaml, problem):
    card = f"---\n{yaml}\n---\nText\n"
    assert problem in quantize(card=card).stderr
    assert metadata()["base_model_relation"] == "quantized"
    assert card_of().text.endswith(card)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_card_that_is_not_utf_8_is_copied_aside(encoding):
    assert "README.source.md" in quantize(card=SOURCE.encode(encoding)).stderr
    assert (OUT / "README.source.md").read_bytes() == SOURCE.encode(encoding)
    assert metadata()["base_model_relation"] == "quantized"
