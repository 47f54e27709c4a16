"""Derives cli/models/derived.inc from the source of vLLM, SGLang and transformers.

usage: python -m families FOLDER, where FOLDER holds the packages `vllm` and `sglang`.
scripts/derive-families fetches them and runs this.
"""

import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

import transformers
from transformers import conversion_mapping
from transformers.models.auto import auto_mappings, configuration_auto, modeling_auto

from .engines import classes_named, sglang_models, vllm_models
from .facts import Facts, engine_facts, merged, transformers_facts
from .source import Definition
from .table import COMMON, MODELS

DRAFTS = re.compile(
    "Eagle|MTP|NextN|Draft|DSpark|DFlash|Medusa|Speculator|^Transformers|^TorchNative"
)
TASKS = "CAUSAL_LM IMAGE_TEXT_TO_TEXT MULTIMODAL_LM MASKED_LM SEQ_TO_SEQ_CAUSAL_LM SPEECH_SEQ_2_SEQ"
HEADS = ["", *(f"FOR_{task}_" for task in TASKS.split())]
MASKS = ("engines", "splits", "heads", "traits")


def family_name(name: str) -> str:
    """As in cli/models/model.c: qwen3_moe and Qwen3MoeForCausalLM are both qwen3moe."""
    name = re.sub("(?<=.)For[A-Z].*|(LMHead)?Model$", "", name)
    return re.sub("[^a-z0-9]", "", name.lower())


def served_families(root: Path) -> dict[str, list[Facts]]:
    families: dict[str, list[Facts]] = defaultdict(list)
    for engine, models in (("VLLM", vllm_models(root)), ("SGLANG", sglang_models(root))):
        for architecture, cls in models:
            if not DRAFTS.search(architecture):
                facts = engine_facts(engine, cls) if cls else Facts(traits={"BORROWED"})
                families[family_name(architecture)].append(facts)
    return families


def library_classes(root: Path, name: str) -> Iterator[Definition]:
    module = vars(transformers)["_class_to_module"].get(name)
    return classes_named(root, f"transformers.{module}", name)


def transformers_families() -> Iterator[tuple[set[str], Facts]]:
    """For each model type, all the names that it goes by."""
    root = Path(transformers.__file__).parents[1]
    conversions = conversion_mapping._build_checkpoint_conversion_mapping()  # type: ignore[no-untyped-call]
    for kind in auto_mappings.CONFIG_MAPPING_NAMES:
        package = f"transformers.models.{configuration_auto.model_type_to_module_name(kind)}"
        listed = [
            getattr(modeling_auto, f"MODEL_{head}MAPPING_NAMES").get(kind, ()) for head in HEADS
        ]
        names = {name for each in listed for name in ([each] if isinstance(each, str) else each)}
        classes = [cls for name in names for cls in library_classes(root, name)]
        if classes:
            facts = merged(transformers_facts(cls, conversions, kind) for cls in classes)
            if getattr(configuration_auto.CONFIG_MAPPING[kind], "tie_word_embeddings", False):
                facts.traits.add("TIED")
            # A type may borrow another's class, which then does not stand for it.
            own = [cls.name for cls in classes if cls.module.package == package]
            yield {family_name(name) for name in [kind, *own]}, facts


def is_worth_serving(facts: Facts) -> bool:
    """Not if the engine would have both attention and MLPs wide."""
    return not {".o_proj$", ".down_proj$"} <= facts.wide and bool(
        facts.projections or not any(entry.endswith("proj$") for entry in facts.wide)
    )


def make_row(served: list[Facts], library: Facts) -> Facts:
    vllm, sglang = (merged(f for f in served if name in f.engines) for name in ("VLLM", "SGLANG"))
    row = merged(filter(is_worth_serving, (vllm, sglang)))
    # Where an engine has its own model, a Linear that only transformers builds is not known there.
    projections = row.projections or library.projections
    row = merged([row, library])
    if "BORROWED" in merged([library, *served]).traits and not vllm.engines:
        for engines in (row.engines, row.heads, row.splits):
            engines.add("VLLM")
    if "INTERLEAVED" in row.traits:
        row.splits = set()
    row.traits -= {"BORROWED", "INTERLEAVED"}

    known = {name.lower() for name in projections | COMMON.projections}
    row.wide = {e for e in row.wide if e.endswith(".") or e[:-1].rpartition(".")[2] in known}
    row.projections = projections - COMMON.projections
    row.joined -= COMMON.joined
    return row


def row_text(row: Facts) -> list[str]:
    members = []
    for each in fields(row):
        if values := sorted(getattr(row, each.name)):
            members.append(
                f".{each.name} = " + (" | ".join(values) if each.name in MASKS else quoted(values))
            )
    return members


def quoted(words: list[str]) -> str:
    lines = textwrap.wrap(" ".join(words), 80, break_long_words=False)
    return '"' + ' "\n     "'.join(lines) + '"'


def version_in(root: Path, package: str) -> str:
    return next(root.glob(f"{package}-*.dist-info")).stem.partition("-")[2]


def main(root: Path) -> None:
    served = served_families(root)
    libraries: dict[str, list[Facts]] = defaultdict(list)
    synonyms: dict[str, set[str]] = defaultdict(set)
    for names, facts in transformers_families():
        for name in names:
            libraries[name].append(facts)
            synonyms[name] |= names

    rows: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in sorted({*served, *libraries}):
        models = served.get(name) or [f for other in synonyms[name] for f in served.get(other, [])]
        rows[tuple(row_text(make_row(models, merged(libraries[name]))))].append(name)

    engines = f"vLLM {version_in(root, 'vllm')}, SGLang {version_in(root, 'sglang')}"
    sources = f"{engines} and transformers {transformers.__version__}"
    lines = [f"/* Written by scripts/derive-families, from {sources}. */"]
    lines += [
        "{" + ",\n ".join([f".names = {quoted(names)}", *members]) + "},"
        for members, names in rows.items()
    ]
    (MODELS / "derived.inc").write_text("\n".join(lines) + "\n")


main(Path(sys.argv[1]))
