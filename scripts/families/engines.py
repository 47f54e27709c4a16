"""Which models each engine has, and the names that it gives to a checkpoint's modules."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .data import Alias
from .source import Definition, read_module, string

PARAMETERS = re.compile(r"q?weight(_packed|_scale\w*)?|bias")
# The values of a plan for tensor parallelism, and the names of experts' parameters.
NOT_MODULES = re.compile(r"row|column|replicated|w\d+_weight|in_proj_weight")


def classes_named(root: Path, module_name: str, name: str) -> Iterator[Definition]:
    module = read_module(root, module_name)
    for found in module.find(name) if module else []:
        if isinstance(found.node, ast.ClassDef):
            yield found
        elif isinstance(found.node, ast.Name) and found.node.id != name:
            yield from classes_named(root, found.module.name, found.node.id)


def vllm_models(root: Path) -> Iterator[tuple[str, Definition | None]]:
    """Each architecture with its class, or with None if vLLM borrows transformers'."""
    registry = read_module(root, "vllm.model_executor.models.registry")
    assert registry, f"{root} holds no vLLM"
    for table in ast.walk(registry.tree):
        for key, value in (
            zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else []
        ):
            match string(key), value:
                case str(architecture), ast.Tuple([ast.Constant("transformers"), _]):
                    yield architecture, None
                case str(architecture), ast.Tuple(
                    [ast.Constant(str(path)), ast.Constant(str(name))]
                ):
                    module = path if path.startswith("vllm.") else f"{registry.package}.{path}"
                    for cls in classes_named(root, module, name):
                        yield architecture, cls


def sglang_models(root: Path) -> Iterator[tuple[str, Definition]]:
    paths = sorted(root.glob("sglang/srt/models/*.py"))
    assert paths, f"{root} holds no SGLang"
    for path in paths:
        module = read_module(root, f"sglang.srt.models.{path.stem}")
        assert module
        for entry in module.own.get("EntryClass", []):
            for name in (node.id for node in ast.walk(entry) if isinstance(node, ast.Name)):
                for cls in classes_named(root, module.name, name):
                    yield name, cls


def model_types(root: Path) -> Iterator[str]:
    """Those that the engines have config classes of their own for."""
    for folder in ("vllm/transformers_utils/configs", "sglang/srt/configs"):
        for path in sorted((root / folder).rglob("*.py")):
            yield from re.findall(r'^ +model_type(?:: str)? = "([\w.-]+)"', path.read_text(), re.M)


def leaf_of(name: str) -> str:
    """The last module in a name, a fragment of one, or a pattern for one."""
    words = re.findall(r"[A-Za-z_]\w*", re.sub(r"\\\w|\(\?<?[!=].*?\)", " ", name))
    leaf = next((word for word in reversed(words) if not PARAMETERS.fullmatch(word)), "")
    return "" if NOT_MODULES.fullmatch(leaf) else leaf


def first_string(node: ast.AST) -> str | None:
    """Of a literal, of a tuple that starts with one, or of re.compile() on one."""
    match node:
        case ast.Tuple([first, *_]) | ast.Call(args=[first, *_]):
            return string(first)
        case ast.JoinedStr(values):
            return ".".join(string(value) or "" for value in values)
    return string(node)


@cache
def aliases_in(tree: ast.AST) -> set[Alias]:
    """Every pair of strings that may map a name. Those that name no layer are dropped later."""
    found = set()
    for node in ast.walk(tree):
        pairs: list[tuple[str | None, str | None]] = []  # the engine's, the checkpoint's
        match node:
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    if isinstance(value, ast.List):  # packed_modules_mapping
                        pairs += [(string(key), string(item)) for item in value.elts]
                    elif key:  # WeightsMapper
                        pairs.append((first_string(value), first_string(key)))
            case ast.List(rows) | ast.Tuple(rows):  # stacked_params_mapping
                for row in rows:
                    if isinstance(row, ast.Tuple) and len(row.elts) >= 3:
                        pairs.append((first_string(row.elts[0]), first_string(row.elts[1])))
            case ast.Call(func=ast.Attribute(attr="replace"), args=[old, new, *_]):
                pairs.append((first_string(new), first_string(old)))
        made_of: dict[str, dict[str, None]] = {}
        for theirs, ours in pairs:
            if theirs and ours and leaf_of(theirs) and leaf_of(ours):
                made_of.setdefault(leaf_of(theirs), {})[leaf_of(ours)] = None
        found |= {(name, tuple(parts)) for name, parts in made_of.items() if list(parts) != [name]}
    return found


@cache
def rearranged_in(tree: ast.AST) -> set[tuple[str, bool]]:
    """The words by which a loader picks tensors to reorder their rows, each with whether it
    reorders their scales too."""
    found = set()
    for branch in ast.walk(tree):
        if isinstance(branch, ast.If):
            words = re.findall(r"\w+", " ".join(filter(None, map(string, ast.walk(branch.test)))))
            if words and not any(re.search("expert|scale|bias|norm", word) for word in words):
                body = "\n".join(map(ast.unparse, branch.body))
                if re.search(r"weight = (\w*weight\.(view|reshape)|permute)\(", body):
                    found |= {(word, "weight" not in words) for word in words}
    return found
