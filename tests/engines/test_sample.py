"""What CI runs of the slow stages: a few real architectures, and the docs' new model."""

import re
import subprocess
import sys
from pathlib import Path

import tiny
from command import COMMAND, assert_same_tensors, load, refusal, run

PAGE = Path(__file__).resolve().parents[2] / "docs/models.md"
SAMPLE = "llama phi3 gemma3 bert whisper mamba mixtral deepseek_v3 qwen3_5_moe+stacked"


def test_a_sample_of_architectures_loads_in_transformers(monkeypatch):
    monkeypatch.setenv("MXCVT_COMMAND", COMMAND)
    script = Path(__file__).with_name("architectures.py")
    subprocess.run([sys.executable, script, *SAMPLE.split()], check=True)


def test_a_renamed_model_converts_as_the_docs_say():
    tiny.save(tiny.build(tiny.NEW_MODEL), tiny.NEW_MODEL, "Acme")
    run("quantize", "Acme", "expected", "--format=nvfp4")
    tiny.rename(Path("Acme"))

    section = PAGE.read_text().partition("## A new model")[2].partition("\n## ")[0]
    entries = re.search("```json\n(.*?)```", section, re.DOTALL)[1]
    assert len(entries.splitlines()) <= 10
    Path("acme.json").write_text(entries)
    plain, *told = (line.split() for line in re.findall(r"^\$ mxcvt (.*)", section, re.MULTILINE))
    assert "--family qwen3_5_moe," in refusal(*plain)
    assert [words[-2] for words in told] == ["--family", "--models"]
    for words in told:
        run(*words, "--force")
        assert_same_tensors(load(Path(words[2])), load(Path("expected")))
