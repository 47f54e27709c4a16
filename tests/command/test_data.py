"""The files in data/, their schema, and what a user adds to them with --models and --family."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from command import assert_same_tensors, load, refusal, run, run_json, save_folder
from models import model_tensors, save_model
from samples import weights

ROOT = Path(__file__).resolve().parents[2]
DATA = {path.stem: json.loads(path.read_text()) for path in (ROOT / "data").glob("*.json")}
SCHEMA = DATA.pop("schema")
DEFINED = SCHEMA["$defs"]
OUT, L = Path("out"), "model.layers.0"


def models_file(**sections):
    Path("models.json").write_text(json.dumps({"version": 1} | sections))
    return "--models=models.json"


def report(*flags, format="nvfp4"):
    return run_json("quantize", "in", OUT, "--dry-run", "--format", format, *flags)


def fates(*flags):
    return {t["name"].removesuffix(".weight"): t["reason"] for t in report(*flags)["tensors"]}


def loads(found):
    return {engine["name"]: engine["loads"] for engine in found["engines"]}


def save_new(tensors):
    return save_folder(Path("in"), tensors, config={"model_type": "acme", "dtype": "bfloat16"})


# ---- The built-in data ----


@pytest.mark.parametrize("name", ["common", "engines", "exceptions", "gguf_names", "models"])
def test_each_file_fits_the_schema(name):
    assert len(DATA) == 5
    jsonschema.validate(DATA[name], {"$ref": "#/$defs/built_in", "$defs": DEFINED})


def test_the_command_takes_every_entry():
    entries = DATA["models"]["models"] | {
        f"exception{i}": {key: value for key, value in entry.items() if key != "models"}
        for i, entry in enumerate(DATA["exceptions"]["exceptions"])
    }
    run("info", models_file(models=entries))


def test_exceptions_and_limits_name_real_models():
    groups = [*DATA["exceptions"]["exceptions"], *DATA["engines"]["limits"].values()]
    named = {name for group in groups for name in group.get("models", [])}
    # No engine's source has these types, but mlx-lm or a publisher does.
    others = {"baichuan_m1", "bailing_moe", "bailing_moe_linear", "gpt-sw3", "kimi_k2"}
    others |= {"deepseek", "hunyuan", "internlm3", "iquestcoder"}
    assert named | set(DATA["common"]["usual_families"]) <= DATA["models"]["models"].keys() | others


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({"x": 0}, DEFINED["sections"]["properties"]),
        ({"models": {"a": {"x": 0}}}, DEFINED["keys"]["properties"]),
        ({"limits": {"a": {"x": 0}}}, DEFINED["limit"]["properties"]),
        ({"limits": {"a": {"if": ["x"]}}}, DEFINED["conditions"]["items"]["enum"]),
        ({"limits": {"a": {"engines": ["x"]}}}, DEFINED["engines"]["items"]["enum"]),
        ({"limits": {"a": {"layouts": ["x"]}}}, DEFINED["layouts"]["items"]["enum"]),
    ],
)
def test_the_command_the_schema_and_the_docs_have_the_same_names(sections, expected):
    listed = re.split("there are |none of ", refusal("info", models_file(**sections)))[1]
    assert set(listed.split(", ")) == set(expected) - {"comment"}
    page = (ROOT / "docs/models.md").read_text()
    assert [name for name in expected if f"`{name}`" not in page] == []


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"version": None}, "version: must be 1"),
        ({"version": 2}, "version: 2 is for a newer mxcvt"),
        ({"acme": {"like": "llama"}}, "acme: no such key"),
        ({"models": []}, "models: must be an object"),
        ({"models": {"a": "llama"}}, "models.a: must be an object"),
        ({"models": {"a": {"like": ["llama"]}}}, "models.a.like: must be a string"),
        ({"models": {"a": {"projection": ["b"]}}}, "models.a.projection: no such key"),
        ({"models": {"a": {"projections": "b"}}}, "models.a.projections: must be a list"),
        ({"models": {"a": {"projections": ["b", None]}}}, "models.a.projections: must be a list"),
        ({"models": {"a": {"projections": ["*.b"]}}}, "models.a.projections: takes whole names"),
        ({"models": {"a": {"engines": ["tgi"]}}}, 'models.a.engines: "tgi" is none of vllm'),
        ({"models": {"a": {"unquantized": ["*.a.*.b"]}}}, 'models.a.unquantized: "*.a.*.b" may'),
        ({"models": {"a": {"fused": {"b": "c"}}}}, "models.a.fused.b: must be a list"),
        ({"models": {"a": {"mlx_experts": {"b": 1}}}}, "models.a.mlx_experts.b: must be a string"),
        ({"common": {"routers": []}}, "common: must be a list"),
        ({"common": [{"like": "llama"}]}, "common: must be a list"),
        ({"gguf": [{"router": []}]}, "gguf.0.router: no such key"),
        ({"limits": {"a": {"reason": "b"}}}, "limits.a: must be null, or have engines"),
        ({"limits": {"a": {"silent": 1}}}, "limits.a.silent: must be true or false"),
    ],
)
def test_a_mistake_is_named_by_the_command_and_fails_the_schema(sections, message):
    save_model()
    flag = models_file(**sections)
    assert f"models.json: {message}" in refusal("quantize", "in", OUT, "--format=nvfp4", flag)
    assert not OUT.exists()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1} | sections, SCHEMA)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"models": {"a": {"like": "lama"}}}, "models.a.like: no family is called lama"),
        ({"models": {"a": {"like": "b"}, "b": {"like": "a"}}}, "models.a.like: no family"),
        ({"models": {"a_b": {}, "AbModel": {}}}, "models.AbModel: an earlier key"),
        ({"limits": {"vllm_mxfp7": None}}, "limits.vllm_mxfp7: no limit has this name"),
    ],
)
def test_so_is_one_that_no_schema_could_see(sections, message):
    assert message in refusal("info", models_file(**sections))


def test_a_file_may_come_from_notepad_and_a_family_must_exist():
    Path("m.json").write_text('{\r\n"version": 1\r\n}\r\n', encoding="utf-8-sig")
    run("info", "--models=m.json")
    assert "--family: no family is called lama" in refusal("info", "--family=lama")


# ---- A model that is not known ----


def test_most_of_it_may_not_stay_unquantized():
    save_new(model_tensors(8, stacked=True))
    message = refusal("quantize", "in", OUT, "--format=nvfp4")
    assert re.search(
        "model type acme is not known.*--family .*qwen3_moe.*--models.*--include", message
    )
    assert not OUT.exists()
    assert (
        "experts.gate_up_proj"
        in run("quantize", "in", OUT, "--format=nvfp4", "--dry-run", status=1).stdout
    )
    run("quantize", "in", OUT, "--format=nvfp4", "--skip=*.experts")


def test_include_takes_its_stacks_and_claims_no_engine():
    save_new(model_tensors(8, stacked=True))
    result = run("quantize", "in", OUT, "--format=fp8_channel", "--include=*.experts")
    assert "gate rows before its up rows" in result.stderr
    assert not re.search("loads in|vllm serve", result.stdout)
    run("quantize", "in", "known", "--format=fp8_channel", "--family=qwen3_moe")
    assert_same_tensors(load(OUT), load(Path("known")))
    run("dequantize", OUT, "back")
    assert load(Path("back")).keys() == load(Path("in")).keys()


def test_it_gets_suggestions_and_only_the_users_word_claims_an_engine():
    save_new(model_tensors())
    assert "llama" in report()["suggested_families"]
    assert loads(report()) == {}
    unclaimed = dict.fromkeys(["vllm", "sglang", "transformers"])
    assert loads(report("--family=llama")) == unclaimed
    assert loads(report(models_file(models={"acme": {"like": "llama"}}))) == unclaimed
    vouched = models_file(models={"acme": {"like": "llama", "engines": ["vllm"]}})
    assert loads(report(vouched)) == {"vllm": True}


@pytest.mark.parametrize(("shape", "family"), [((32, 128), "gpt2"), ((128, 32), "gpt_bigcode")])
def test_a_conv1d_family_is_suggested_only_for_transposed_weights(shape, family):
    save_new({"h.0.mlp.c_fc.weight": weights(*shape)})
    suggested = re.search("--family (.*);", refusal("quantize", "in", OUT, "--format=nvfp4"))[1]
    assert {"gpt2", "gpt_bigcode"} & set(re.findall(r"\w+", suggested)) == {family}


def test_an_entry_adds_projections_fused_sets_and_roles():
    leaves = ["mix_a", "mix_b", "mix_c", "q_proj"]
    save_new({f"{L}.{leaf}.weight": weights(32, 32) for leaf in leaves})
    entry = {"projections": leaves, "fused": {"mix": leaves[:2]}, "routers": ["*.q_proj"]}
    found = fates(models_file(models={"acme": entry}), "--skip=*.mix_a")
    assert list(found.values()) == ["skipped", "fused_with_skipped", None, "router"]


def test_its_output_is_read_as_it_was_written():
    save_new(model_tensors(2))
    flag = models_file(
        models={"acme": {"like": "base"}, "base": {"mlx_experts": {"s.up": "up_proj"}}}
    )
    run("quantize", "in", OUT, "--format=mxfp4", "--layout=mlx", flag, "--skip=*.experts.*")
    assert f"{L}.mlp.s.up.weight" in load(OUT)
    run("dequantize", OUT, "back")
    assert load(Path("back")).keys() == load(Path("in")).keys()


# ---- Overruling what is known ----


def test_a_limit_can_be_lifted_as_the_refusal_says():
    save_folder(Path("in"), model_tensors(), config={"model_type": "xverse"})
    message = refusal("quantize", "in", OUT, "--format=mxfp6")
    name = re.search(r'set "(\w+)" to null under "limits" in --models', message)[1]
    assert loads(report(models_file(limits={name: None}), format="mxfp6")) == {"sglang": True}


def test_so_can_one_that_names_another_layout():
    save_folder(Path("in"), model_tensors(), config={"model_type": "gpt_oss"})
    message = refusal("quantize", "in", OUT, "--format=mxfp4", "--layout=mlx")
    assert re.search('--layout gpt-oss.*set "mlx_gpt_oss_layout" to null', message)
    lifted = models_file(limits={"mlx_gpt_oss_layout": None})
    assert loads(report("--layout=mlx", lifted, format="mxfp4")) == {"mlx-lm": None}


def test_a_lifted_limit_changes_what_is_quantized():
    save_model(experts=2)
    assert "--layout mxcvt" in refusal("quantize", "in", OUT, "--format=mxfp6")
    found = report(models_file(limits={"vllm_mxfp6_experts": None}), format="mxfp6")
    assert {t["format"] for t in found["tensors"] if "experts" in t["name"]} == {"mxfp6"}
    assert loads(found) == {"vllm": True, "sglang": False, "transformers": False}


def test_a_pattern_and_a_trait_can_be_taken_back():
    save_folder(Path("in"), model_tensors(), config={"model_type": "llama4_text"})
    assert fates()[f"{L}.self_attn.q_proj"] == "built_unquantized"
    flag = models_file(models={"llama4_text": {"unquantized": ["!*.self_attn.*"]}})
    assert fates(flag)[f"{L}.self_attn.q_proj"] is None

    Path("in/config.json").write_text('{"model_type": "phimoe"}')
    message = refusal("quantize", "in", OUT, "--format=nvfp4", "--layout=modelopt")
    entry = json.loads("{" + re.search(r'"traits": \[.*\]', message)[0] + "}")
    assert loads(report("--layout=modelopt", models_file(models={"phimoe": entry})))["vllm"]


def test_a_users_limit_is_told_but_stays_out_of_the_card():
    save_model()
    limit = {"engines": ["vllm"], "quantized": ["*.o_proj"], "reason": "<b>\n#", "silent": True}
    said = run("quantize", "in", OUT, "--format=nvfp4", models_file(limits={"mine": limit})).stdout
    assert "not in vLLM: <b>\\x0a#" in said
    card = (OUT / "README.md").read_text()
    assert "Do not load this model in vLLM" in card
    assert "<b>" not in card
