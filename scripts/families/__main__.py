"""Derives data/models.json from the source of vLLM, SGLang and transformers.

usage: python -m families FOLDER, where FOLDER holds the packages `vllm` and `sglang`.
scripts/derive-families fetches them and runs this.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import transformers
from transformers import conversion_mapping
from transformers.models.auto import auto_mappings, configuration_auto, modeling_auto

from .data import COMMON, write_models
from .engines import classes_named, model_types, sglang_models, vllm_models
from .facts import Facts, engine_facts, merged, transformers_facts
from .source import Definition

DRAFTS = re.compile(
    "Eagle|MTP|NextN|Draft|DSpark|DFlash|Medusa|Speculator|^Transformers|^TorchNative"
)
TASKS = "CAUSAL_LM IMAGE_TEXT_TO_TEXT MULTIMODAL_LM MASKED_LM SEQ_TO_SEQ_CAUSAL_LM SPEECH_SEQ_2_SEQ"
HEADS = ["", *(f"FOR_{task}_" for task in TASKS.split())]


def family_name(name: str) -> str:
    """As in cli/models/catalog.c: qwen3_moe and Qwen3MoeForCausalLM are both qwen3moe."""
    name = re.sub("(?<=.)For[A-Z].*|(LMHead)?Model$", "", name)
    return re.sub("[^a-z0-9]", "", name.lower())


def served_families(root: Path) -> dict[str, list[Facts]]:
    families: dict[str, list[Facts]] = defaultdict(list)
    for engine, models in (("vllm", vllm_models(root)), ("sglang", sglang_models(root))):
        for architecture, cls in models:
            if not DRAFTS.search(architecture):
                facts = engine_facts(engine, cls) if cls else Facts(traits={"borrowed"})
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
                facts.traits.add("tied_head")
            # A type may borrow another's class, which then does not stand for it.
            own = [cls.name for cls in classes if cls.module.package == package]
            yield {kind, *own}, facts


def is_worth_serving(facts: Facts) -> bool:
    """Not if the engine would have both attention and MLPs unquantized."""
    return not {"*.o_proj", "*.down_proj"} <= facts.unquantized and bool(
        facts.projections or not any(each.endswith("proj") for each in facts.unquantized)
    )


def family_facts(served: list[Facts], library: Facts) -> Facts:
    vllm, sglang = (merged(f for f in served if name in f.engines) for name in ("vllm", "sglang"))
    own = merged(filter(is_worth_serving, (vllm, sglang)))
    facts = merged([own, library])
    if "borrowed" in merged([library, *served]).traits and not vllm.engines:
        for engines in (facts.engines, facts.quantized_head, facts.split_experts):
            engines.add("vllm")
    if "interleaved" in facts.traits:
        facts.split_experts = set()
    facts.traits -= {"borrowed", "interleaved"}

    # Where an engine has its own model, a Linear that only transformers builds is not known there.
    projections = own.projections or library.projections
    known = {name.lower() for name in projections | COMMON.projections}
    facts.unquantized = {e for e in facts.unquantized if e.rpartition(".")[2] in known | {"*"}}
    facts.projections = projections - COMMON.projections
    facts.fused -= COMMON.fused
    # transformers' names are nearest to the file's. Only a served family is worth suggesting.
    modules = (library.block_modules or own.block_modules) | (own.block_modules & {"experts"})
    facts.block_modules = modules if own.engines else set()
    return facts


def entry_of(facts: Facts) -> dict[str, Any]:
    entry: dict[str, Any] = {key: sorted(values) for key, values in vars(facts).items() if values}
    fused = defaultdict(list)
    for name, parts in sorted(facts.fused, key=lambda each: f"{each[0]}={'+'.join(each[1])}"):
        fused[name].append(parts)
    if fused:
        entry["fused"] = {name: ways[0] if len(ways) == 1 else ways for name, ways in fused.items()}
    return entry


def version_in(root: Path, package: str) -> str:
    return next(root.glob(f"{package}-*.dist-info")).stem.partition("-")[2]


def main(root: Path) -> None:
    served = served_families(root)
    libraries: dict[str, list[Facts]] = defaultdict(list)
    synonyms: dict[str, set[str]] = defaultdict(set)
    # A model_type names a family best. Where none is known, an architecture does.
    spellings = [*auto_mappings.CONFIG_MAPPING_NAMES, *model_types(root)]
    for names, facts in transformers_families():
        spellings += sorted(names)
        for name in set(map(family_name, names)):
            libraries[name].append(facts)
            synonyms[name] |= set(map(family_name, names))
    spellings += [name for name, _ in chain(vllm_models(root), sglang_models(root))]
    spelled = {family_name(name): name for name in reversed(spellings)}

    models = {}
    for name in sorted({*served, *libraries}):
        own = served.get(name) or [f for other in synonyms[name] for f in served.get(other, [])]
        if entry := entry_of(family_facts(own, merged(libraries[name]))):
            models[spelled[name]] = entry

    engines = f"vLLM {version_in(root, 'vllm')}, SGLang {version_in(root, 'sglang')}"
    sources = f"{engines} and transformers {transformers.__version__}"
    write_models(models, f"Written by scripts/derive-families, from {sources}.")


main(Path(sys.argv[1]))
