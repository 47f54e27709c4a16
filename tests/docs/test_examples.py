"""Runs every example in the README, the docs, the help and the man page.

Tiny models stand in for those that the examples name, and a server on this machine for the Hub.
With MXCVT_REAL_MODEL=1, the pages about SmolLM2 run on that model from the real Hub instead, and
their commands must print what the pages show.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import hub
import pytest
import tiny
import torch
import transformers
from command import COMMAND, run, snapshot
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from safetensors.torch import save_file
from samples import weights
from tiny_models import save_tokenizer, tiny_model

import mxcvt

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
IS_REAL = "MXCVT_REAL_MODEL" in os.environ
if IS_REAL:
    PAGES = ["README.md", "docs/publishing.md", "docs/choosing.md", "docs/evaluating.md"]

# These build or install the project. The values say where that is checked.
RUN_ELSEWHERE = {
    "scripts/demo": "the release stage of scripts/test",
    "scripts/test": "it runs this test",
    "pip install .": "scripts/test, before this test",
    "meson setup build && meson install -C build": "tests/install.sh",
}
# What a page takes for granted.
PLAIN = "mxcvt quantize SmolLM2/ SmolLM2-nvfp4/ --format nvfp4"
BEFORE = {
    "docs/choosing.md": [PLAIN],
    "docs/evaluating.md": [
        PLAIN,
        "mxcvt calibrate SmolLM2/ stats",
        "mxcvt quantize SmolLM2/ SmolLM2-125MB/ --format nvfp4 --size 125MB --calibration stats",
    ],
}


def blocks(page):
    tokens = MarkdownIt("commonmark").parse((ROOT / page).read_text())
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


def rows(column, wrap):
    words = torch.randint(2, 50, (40, 250), generator=torch.Generator().manual_seed(0)).tolist()
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return "".join(json.dumps({column: wrap(text)}) + "\n" for text in texts), texts


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    sizes = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 64, "num_hidden_layers": 2}
    tiny_model("llama", **sizes).bfloat16().save_pretrained(folder / "Llama")
    save_tokenizer(folder / "Llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "Llama")
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    tokenizer.save_pretrained(folder / "Llama")
    for name in ("Tuned", "Big"):
        shutil.copytree(folder / "Llama", folder / name)
    tiny.save(tiny.build(tiny.NEW_MODEL), tiny.NEW_MODEL, folder / "Acme")
    tiny.rename(folder / "Acme")
    save_file({"double_blocks.0.img_mlp.0.weight": weights(64, 64)}, folder / "flux.safetensors")

    writer = gguf.GGUFWriter(folder / "llama-bf16.gguf", "llama")
    writer.add_tensor("blk.0.ffn_up.weight", weights(64, 128).float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    chats, texts = rows("messages", lambda text: [{"role": "user", "content": text}])
    (folder / "chats.jsonl").write_text(chats)
    (folder / "reviews.csv").write_text("title,body\n" + "".join(f"w2,{t}\n" for t in texts))
    return folder


@pytest.fixture
def environment(inputs):
    """The inputs are in the current folder, and the commands are on the PATH."""
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    path = {"PATH": os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])}
    if IS_REAL:
        yield os.environ | path
        return
    repositories = {
        SMOL: snapshot(inputs / "Llama"),
        "OWNER/NAME": {"train.jsonl": rows("text", str)[0].encode()},
    }
    with hub.serving(repositories) as (settings, _):
        yield settings | path | {"OMP_NUM_THREADS": "1"}  # since tests run side by side


def shell(line, environment):
    done = subprocess.run(
        ["bash", "-c", line], env=environment, capture_output=True, text=True, timeout=1200
    )
    return done.returncode, done.stdout, done.stderr


def as_pattern(shown):
    """Figures depend on the machine, and dots stand for anything."""
    pattern = re.escape(re.sub(r"(?m)^ +", "", shown.strip()))
    pattern = re.sub(r"(\\\n)?(\\\.){3}(\\\n)?", ".*", pattern)
    pattern = re.sub(r"N\\ =\\ [^\n]*?(?=\\\n|\.\*|$)", "N = .*", pattern)
    pattern = re.sub(r"(\\ )+", " +", re.sub(r"(\\-)?\d+(\\\.\d+)?", r"-?[\\d.]+", pattern))
    return re.sub(r"[MG]B/s \+on \+\S+", ".*", pattern)


def run_commands(block, language, environment):
    for example in (
        re.split(r"(?m)^\$ ", block)[1:] if language == "console" else block.splitlines()
    ):
        line, _, shown = example.partition("\n")
        if line.partition("#")[0].strip() in RUN_ELSEWHERE:
            continue
        status, out, err = shell(line, environment)
        assert status == shown.startswith("mxcvt: "), f"{line}\n{err}"
        if shown and (IS_REAL or "SmolLM2" not in line):
            said = re.sub(r"(?m)^ +", "", (err if status else out).strip())
            assert re.fullmatch(as_pattern(shown), said, re.DOTALL), f"{line}\n{said}"


def compile_c(block):
    """A whole program is run too. A template is compiled as the kernels of AVX2 include it."""
    flags = ["cc", "-std=c11", "-Wall", "-Werror", "-x", "c", "-"]
    if "_tmpl.h" in block:
        flags += ["-fsyntax-only", "-Wno-psabi", "-Wno-unused", "-w"]
        flags += [f"-I{ROOT / folder}" for folder in ("src", "src/simd/fast", "include")]
        flags += ["-DVECTOR_BYTES=32", "-DMX_LANE_BITS=16"]
    else:
        library = mxcvt.get_library_dir()
        flags += ["-fopenmp", f"-I{mxcvt.get_include()}", f"-L{library}", f"-Wl,-rpath,{library}"]
        flags += ["-lmxcvt", *["-shared", "-fPIC", "-Wl,--no-undefined"] * ("main(" not in block)]
    subprocess.run(flags, input=block, text=True, check=True)
    if "main(" in block:
        assert f"/* {subprocess.check_output(['./a.out'], text=True).strip()} */" in block


def assert_ready_to_upload():
    card = ModelCard.load("out/README.md")
    assert (card.data.base_model, card.data.base_model_relation) == (SMOL, "quantized")
    assert "## Quality" in card.text
    assert "error feedback" in card.text or not IS_REAL  # a tiny model gets 8 bits throughout
    assert sum(file.stat().st_size for file in Path("out").glob("*.safetensors")) <= 125e6


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_page(page, environment):
    if any("SmolLM2/" in block for _, block in blocks(page)):
        for line in [f"hf download {SMOL} --local-dir SmolLM2", *BEFORE.get(page, [])]:
            assert shell(line, environment)[0] == 0, line
    for language, block in blocks(page):
        if language in ("sh", "console"):
            run_commands(block, language, environment)
        elif language == "json":
            Path("acme.json").write_text(block)
            run("info", "--models=acme.json")
        elif language == "c":
            compile_c(block)
        else:
            assert language in ("python", "text")  # the second is for formulas
    code = "\n".join(block for language, block in blocks(page) if language == "python")
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)

    if page == "docs/publishing.md":
        assert_ready_to_upload()


def test_publishing_from_a_name_on_the_hub(environment):
    call = f"mxcvt.quantize_checkpoint('{SMOL}', 'out', 'nvfp4', size='125MB', calibration='stats')"
    lines = [
        f"mxcvt calibrate {SMOL} stats",
        f'{shlex.quote(sys.executable)} -c "import mxcvt; {call}"',
        f"mxcvt evaluate {SMOL} out --card",
    ]
    run_commands("\n".join(lines), "sh", environment)
    assert_ready_to_upload()


@pytest.mark.skipif(IS_REAL, reason="these examples have no published model")
@pytest.mark.parametrize("source", ["cli/help.txt", "docs/mxcvt.1"])
def test_the_help_and_the_man_page(source, environment):
    examples = re.split("Examples:|.SH EXAMPLES", (ROOT / source).read_text().replace("\\-", "-"))
    lines = re.findall(r"(?m)^ *(mxcvt .*)", examples[1])
    assert len(lines) >= 4
    run_commands("\n".join(lines), "sh", environment)
