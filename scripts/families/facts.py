"""What one loader's model says about a family's checkpoints."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from .data import COMMON, Alias
from .engines import aliases_in, leaf_of, rearranged_in
from .layers import (
    BLOCK,
    Kind,
    Layer,
    Model,
    built_towers,
    children,
    is_about_models,
    members,
    read_model,
)
from .source import Definition, base_names

# Linears that make a few gates or coefficients, and that no engine is known to quantize.
TOO_DELICATE = re.compile("gate$|gate_pre|rout|coef")


@dataclass
class Facts:
    """A model's entry. docs/models.md describes each key."""

    engines: set[str] = field(default_factory=set)
    split_experts: set[str] = field(default_factory=set)
    quantized_head: set[str] = field(default_factory=set)
    traits: set[str] = field(default_factory=set)
    projections: set[str] = field(default_factory=set)
    fused: set[Alias] = field(default_factory=set)
    unquantized: set[str] = field(default_factory=set)
    conv1d: set[str] = field(default_factory=set)
    towers: set[str] = field(default_factory=set)
    reordered_rows: set[str] = field(default_factory=set)
    concatenated: set[str] = field(default_factory=set)
    transformers_cuts: set[str] = field(default_factory=set)
    transformers_divides: set[str] = field(default_factory=set)
    transformers_converts: set[str] = field(default_factory=set)
    unnamed: set[str] = field(default_factory=set)
    block_modules: set[str] = field(default_factory=set)


def merged(many: Iterable[Facts]) -> Facts:
    total = Facts()
    for facts in many:
        for each in fields(Facts):
            getattr(total, each.name).update(getattr(facts, each.name))
    return total


def in_text_blocks(model: Model, *kinds: Kind) -> set[Layer]:
    return {
        layer
        for layer in model.layers
        if layer.kind in kinds
        and BLOCK in layer.path[:-1]
        and layer.path[-1] != BLOCK
        and not (layer.tower or COMMON.has_role(layer.path))
    }


def useful_aliases(aliases: set[Alias], leaves: set[str]) -> set[Alias]:
    """Those that lead to one of the leaves, directly or through another."""
    aliases = {
        (name, parts)
        for name, parts in aliases
        if all(parts)
        and not any(part in COMMON.containers or COMMON.has_role(("", part)) for part in parts)
    }
    direct = {alias for alias in aliases if alias[0] in leaves}
    parts = {part for _, parts in direct for part in parts}
    return direct | {alias for alias in aliases if alias[0] in parts}


def stored_as(layers: Iterable[Layer], aliases: set[Alias]) -> set[tuple[str, ...]]:
    """The layers' paths, under each name that a checkpoint may have for them."""
    paths = {layer.path for layer in layers}
    for _ in range(2):
        paths |= {
            (*path[:-1], part)
            for path in paths
            for name, parts in aliases
            for part in parts
            if path[-1] == name
        }
    return paths


def pattern(path: tuple[str, ...], others: set[tuple[str, ...]]) -> str:
    """A pattern that matches a module, and none of the others."""
    taken = {word for other in others for word in other} | COMMON.containers | {BLOCK}
    if word := next((word for word in path[:-1] if word not in taken), None):
        return f"*.{word}.*".lower()
    tail = path[-2:] if path[-1] in taken and path[-2] != BLOCK else path[-1:]
    return f"*.{'.'.join(tail)}".lower()


def towers_of(model: Model) -> set[str]:
    text = {word for layer in model.layers if not layer.tower for word in layer.path}
    towers = {layer.tower for layer in model.layers if layer.tower and BLOCK in layer.path} - text
    towers |= {tower for cls in own_classes(model) for tower in built_towers(cls)}
    return {
        f"*.{tower}.*".lower()
        for tower in towers - COMMON.containers
        if not COMMON.has_role((tower, ""))
    }


def block_modules(paths: Iterable[tuple[str, ...]]) -> set[str]:
    """The names inside the repeated blocks, down to the module that holds the experts."""
    inner = (".".join(path[path.index(BLOCK) :]) for path in paths)
    words = {word for name in inner for word in re.sub(r"(?<=\.experts)\..*", "", name).split(".")}
    return words - COMMON.containers - {BLOCK}


def own_classes(model: Model) -> list[Definition]:
    return [cls for cls in model.classes if is_about_models(cls.module)]


def takes_split_experts(engine: str, model: Model) -> bool:
    """Whether it loads experts.N.gate_proj.weight and the like."""
    text = "\n".join(cls.text for cls in own_classes(model))
    if engine == "vllm":
        return bool(in_text_blocks(model, Kind.EXPERTS)) and "ckpt_names=" not in text
    return bool(re.search("ckpt_gate_proj_name ?= ?'gate_proj'", text))


def loader_text(cls: Definition) -> str:
    """Its load_weights(), with the methods and functions that it calls and its submodels' own."""
    found = list(members(cls).get("load_weights", []))
    for function in found:
        for name in re.findall(r"([\w.]+)\(", function.text):
            own = members(cls).get(name.removeprefix("self."), []) if "." in name else []
            found += [
                callee
                for callee in own or function.module.find(name)
                if isinstance(callee.node, ast.FunctionDef) and is_about_models(callee.module)
                if callee not in found
            ]
    text = "\n".join(function.text for function in found)
    parts = {
        each.built
        for each in children(cls)
        if isinstance(each.built, Definition) and f".{each.path[0]}.load_weights(" in text
    }
    return "\n".join([text, *map(loader_text, parts - {cls})])


def loader_traits(engine: str, top: Definition, model: Model) -> set[str]:
    classes, loader = "\n".join(cls.text for cls in own_classes(model)), loader_text(top)
    is_sglang = engine == "sglang"
    traits = {
        "fuses_shared_experts": re.search("fused?_shared_expert|shared_experts?_fusion", classes),
        "sglang_packed_experts": is_sglang
        and (
            re.search(r"weight_packed'|resolve_expert_param_name\(", loader)
            or "serves_fused_mxfp4=False" in classes
        ),
        "sglang_drops_scale_inv": is_sglang
        and "replace('.weight_scale_inv', '.weight_scale')" in loader,
    }
    return {trait for trait, holds in traits.items() if holds}


def engine_facts(engine: str, top: Definition) -> Facts:
    model = read_model(top)
    # Mappings are in the classes, or beside them: in globals, functions or a class for loading.
    nodes = {cls.node for cls in own_classes(model)} | {
        node
        for cls in own_classes(model)
        for node in cls.module.tree.body
        if not isinstance(node, ast.ClassDef)
        or "Module" not in base_names(Definition(cls.module, node))
    }
    layers = in_text_blocks(model, Kind.ENGINE_LINEAR, Kind.TORCH_LINEAR, Kind.EXPERTS)
    leaves = {layer.path[-1] for layer in layers if layer.kind is not Kind.EXPERTS}
    aliases = useful_aliases({alias for node in nodes for alias in aliases_in(node)}, leaves)
    takers = {layer for layer in layers if layer.configured and layer.kind is not Kind.TORCH_LINEAR}
    linears = {layer for layer in takers if layer.kind is Kind.ENGINE_LINEAR}
    quantized = stored_as(takers, aliases)
    projections = {path[-1] for path in stored_as(linears, aliases)}
    # A layer that is built in both ways is wide only where the checkpoint is.
    ends = {path[-2:] for path in quantized}
    wide = {
        (*path, BLOCK) if path[-1] == "experts" else path
        for path in stored_as(layers - takers, aliases)
        if path[-2:] not in ends and "conv" not in path[-1]
    }
    reordered = {each for node in nodes for each in rearranged_in(node) if each[0] in projections}
    wide |= {(BLOCK, leaf) for leaf, with_scales in reordered if not with_scales}
    named = {layer.path[-2:] for layer in linears if layer.named}
    heads = [layer.configured and layer.named for layer in model.layers if layer.kind is Kind.HEAD]
    return Facts(
        engines={engine},
        split_experts={engine} if takes_split_experts(engine, model) else set(),
        quantized_head={engine} if heads and all(heads) else set(),
        traits=loader_traits(engine, top, model),
        projections=projections,
        fused={alias for alias in aliases if alias[0] in projections},
        unquantized={pattern(path, quantized) for path in wide},
        reordered_rows={f"*.{leaf.lower()}" for leaf, with_scales in reordered if with_scales},
        # SGLang makes this layer by appending each tensor of one module to that of another.
        concatenated={"*.q_a_proj"}
        if engine == "sglang" and "fused_qkv_a_proj_with_mqa" in projections
        else set(),
        towers=towers_of(model),
        unnamed={layer.path[-1] for layer in linears if layer.path[-2:] not in named},
        block_modules=block_modules(stored_as(layers, aliases)),
    )


def add_conversion(facts: Facts, aliases: set[Alias], conversion: Any, leaves: set[str]) -> None:
    """What one of transformers' rules for loading a checkpoint does to the layers."""
    sources, targets = conversion.source_patterns, conversion.target_patterns
    if not hasattr(conversion, "operations"):
        aliases |= {(leaf_of(t), (leaf_of(s),)) for s, t in zip(sources, targets, strict=False)}
    elif any("*" in source for source in sources):
        if any("experts.*.gate_proj" in source for source in sources):
            facts.split_experts.add("transformers")
    elif not sources[0].endswith("bias"):
        words = (re.findall(r"[A-Za-z_]\w+", name.removesuffix(".weight")) for name in sources)
        patterns = {f"*.{'.'.join(each[-2:])}".lower() for each in words}
        knows_scales = sources[0].endswith(".weight")
        if knows_scales and len(targets) > 1:
            facts.transformers_divides |= patterns
            aliases |= {(leaf_of(target), (leaf_of(sources[0]),)) for target in targets}
            return
        if knows_scales:
            facts.transformers_converts |= patterns
        if leaves & set(map(leaf_of, targets)):
            facts.transformers_cuts |= {each for each in patterns if not each.endswith("_")}


def transformers_facts(top: Definition, conversions: dict[str, list[Any]], kind: str) -> Facts:
    model = read_model(top)
    linears = in_text_blocks(model, Kind.TORCH_LINEAR)
    leaves = {layer.path[-1] for layer in linears}
    possible = leaves | COMMON.projections  # the config may choose its language model
    facts = Facts(engines={"transformers"}, quantized_head={"transformers"})
    aliases: set[Alias] = set()
    for key in [kind, *(cls.name for cls in model.classes)]:
        for conversion in conversions.get(key, []):
            add_conversion(facts, aliases, conversion, possible)
    aliases = useful_aliases(
        {(name, parts) for name, parts in aliases if (name,) != parts}, possible
    )
    paths = stored_as(linears, aliases)
    tables = [layer.path for layer in in_text_blocks(model, Kind.TABLE)]
    facts.projections = {path[-1] for path in paths if not TOO_DELICATE.search(path[-1])}
    facts.fused = aliases
    facts.unquantized = {pattern(path, paths) for path in tables if path not in paths}
    conv1d = {layer.path for layer in in_text_blocks(model, Kind.CONV1D)}
    facts.conv1d = {f"*.{path[-1]}" for path in conv1d}
    facts.projections |= {path[-1] for path in conv1d}
    facts.block_modules = block_modules(paths | conv1d)

    # These run while the weights are still packed.
    initializers = "\n".join(
        method.text
        for cls in own_classes(model)
        for method in members(cls).get("_init_weights", [])
        if is_about_models(method.module)
    )
    read = {*re.findall(r"\.(\w+)\.weight\b", initializers)}
    if read & leaves or re.search(r"isinstance\(module, [^)]*Linear\b", initializers):
        facts.traits.add("decode_first")
    text = "\n".join(cls.text for cls in own_classes(model))
    # And a layer that it keeps in f32 would be decoded to another type later.
    in_f32 = " ".join(re.findall(r"_keep_in_fp32_modules_strict = \[.*", text))
    if (leaves | {"lm_head"}) & set(re.findall(r"(\w+)'", in_f32)):
        facts.traits.add("decode_first")
    if re.search(r"is_concatenated=False|gate_up\[\.\.\., ::2\]", text):
        facts.traits.add("interleaved")
    if "_supports_attention_backend = True" in text and "ForCausalLM" in top.name:
        facts.traits.add("borrowed")
    return facts
