"""Python source trees, read without running them: which definition a name stands for."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Models that have a file for each kind of device are read in their CUDA form.
OTHER_DEVICES = {"amd", "rocm", "xpu", "npu", "cpu", "tpu"}


@dataclass(frozen=True)
class Definition:
    """A class, a function, or the value of a global variable."""

    module: "Module"
    node: ast.AST

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    @property
    def text(self) -> str:
        return text_of(self.node)


text_of = cache(ast.unparse)


class Module:
    def __init__(self, root: Path, name: str, path: Path) -> None:
        self.root, self.name = root, name
        self.package = name if path.stem == "__init__" else name.rpartition(".")[0]
        self.tree = ast.parse(path.read_bytes())
        self.own: dict[str, list[ast.AST]] = {}
        self.imported: dict[str, list[tuple[str, str]]] = {}
        for node in top_level(self.tree.body):
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                self.own.setdefault(node.name, []).append(node)
            for target, value in assignments(node):
                self.own.setdefault(ast.unparse(target), []).append(value)
        for statement in ast.walk(self.tree):
            if isinstance(statement, ast.ImportFrom):
                self.add_import(statement)

    def add_import(self, statement: ast.ImportFrom) -> None:
        parts = self.package.split(".")
        parts = parts[: len(parts) + 1 - statement.level] if statement.level else []
        parts += statement.module.split(".") if statement.module else []
        for alias in statement.names if OTHER_DEVICES.isdisjoint(parts) else []:
            origin = (".".join(parts), alias.name)
            self.imported.setdefault(alias.asname or alias.name, []).append(origin)

    def find(self, name: str, hops: int = 5) -> list[Definition]:
        found = [Definition(self, node) for node in self.own.get(name, [])]
        for origin, original in self.imported.get(name, []) if hops and not found else []:
            if module := read_module(self.root, origin):
                found += module.find(original, hops - 1)
        return list(dict.fromkeys(found))


@cache
def read_module(root: Path, name: str) -> Module | None:
    base = root.joinpath(*name.split("."))
    paths = [path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()]
    return Module(root, name, paths[0]) if paths else None


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield node
        if isinstance(node, ast.If | ast.Try):
            yield from top_level(node.body + node.orelse)


def assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """What a statement stores and where, counting `where.append(what)`."""
    match node:
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                for single in target.elts if isinstance(target, ast.Tuple) else [target]:
                    yield (single.value if isinstance(single, ast.Subscript) else single), value
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            yield target, value
        case ast.Expr(ast.Call(func=ast.Attribute(value=target, attr="append"), args=[value])):
            yield target, value


@cache
def lineage(cls: Definition) -> tuple[Definition, ...]:
    """The class, and then those of its ancestors that are in the tree."""
    assert isinstance(cls.node, ast.ClassDef)
    parents = [
        parent
        for base in cls.node.bases
        for parent in cls.module.find(ast.unparse(base).partition("[")[0])
        if isinstance(parent.node, ast.ClassDef) and parent != cls
    ]
    return tuple(dict.fromkeys([cls, *(old for parent in parents for old in lineage(parent))]))


@cache
def base_names(cls: Definition) -> frozenset[str]:
    """Its own name and all its ancestors', in the tree or not."""
    classes = [old.node for old in lineage(cls) if isinstance(old.node, ast.ClassDef)]
    bases = {ast.unparse(base).rpartition(".")[2] for node in classes for base in node.bases}
    return frozenset(bases | {cls.name})


def string(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
