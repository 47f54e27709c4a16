"""The layers that a model's class builds, found by following its constructors."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

from .source import Definition, Module, assignments, base_names, lineage

BLOCK = "N"  # in a path, the number of a repeated block
REPEATERS = re.compile(r"make_\w*layers|ModuleList|ModuleDict|\.append\(")
HOLDS_CONFIG = r"quant_config|vllm_config($|[^.])|\.with_hf_config|\*args"
# A tower's settings, or the method that builds one.
TOWER_SETTINGS = re.compile(r"(vision|visual|vit|audio|speech|sound|image)_(\w+_)?(config|cfg)")
TOWER_BUILDER = re.compile(
    r"self\._?(init|build)_(vision|audio|speech|tts)_(module|model|tower|encoder)"
)


class Kind(Enum):
    TORCH_LINEAR = auto()
    ENGINE_LINEAR = auto()
    HEAD = auto()
    EXPERTS = auto()
    CONV1D = auto()  # a Linear that is stored transposed
    TABLE = auto()  # has a 2-D weight, but is no Linear


KINDS = {
    "Linear": Kind.TORCH_LINEAR,
    "GateLinear": Kind.TABLE,
    "LinearBase": Kind.ENGINE_LINEAR,
    "ParallelLMHead": Kind.HEAD,
    "FusedMoE": Kind.EXPERTS,
    "FusedMoEFactory": Kind.EXPERTS,
    "get_moe_impl_class": Kind.EXPERTS,
    "Embedding": Kind.TABLE,
    "VocabParallelEmbedding": Kind.TABLE,
    "Conv1D": Kind.CONV1D,
    "QuantLinear": Kind.TABLE,
}


@dataclass(frozen=True)
class Layer:
    path: tuple[str, ...]
    kind: Kind
    configured: bool  # the quantization config reaches it
    named: bool  # it is told its name, without which no target can match it
    tower: str | None  # the vision or audio model that it is a part of


@dataclass
class Model:
    layers: set[Layer] = field(default_factory=set)
    classes: set[Definition] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Scope:
    """A function's view of names: its locals, then its class's members, then its module's."""

    module: Module
    function: ast.AST
    owner: Definition

    def meanings(self, node: ast.expr) -> list[tuple["Scope", ast.AST]]:
        name = ast.unparse(node).replace("type(self)", "self")
        if local := local_values(self.function).get(name):
            return [(self, value) for value in local]
        is_member = name.startswith(("self.", "cls."))
        found = (
            members(self.owner).get(name.partition(".")[2], [])
            if is_member
            else self.module.find(name)
        )
        return [(Scope(d.module, d.node, self.owner), d.node) for d in found]


@cache
def local_values(function: ast.AST) -> dict[str, list[ast.AST]]:
    values: dict[str, list[ast.AST]] = {}
    for node in ast.walk(function):
        for target, value in assignments(node):
            if isinstance(target, ast.Name):
                values.setdefault(target.id, []).append(value)
        if isinstance(node, ast.FunctionDef):
            if node is not function:
                values.setdefault(node.name, []).append(node)
            positional = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
            keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            for parameter, default in [*positional, *keywords]:
                if isinstance(default, ast.Name):
                    values.setdefault(parameter.arg, []).append(default)
    return values


@cache
def members(cls: Definition) -> dict[str, list[Definition]]:
    """Its methods and class variables. A method that calls super() is followed by that one."""
    found: dict[str, list[Definition]] = {}
    for old in lineage(cls):
        for node in getattr(old.node, "body", []):
            named = [(ast.unparse(target), value) for target, value in assignments(node)]
            for name, value in [(node.name, node)] if isinstance(node, ast.FunctionDef) else named:
                if name not in found or f"super().{name}(" in found[name][-1].text:
                    found.setdefault(name, []).append(Definition(old.module, value))
    return found


def kind_of(names: frozenset[str] | set[str]) -> Kind | None:
    return next((kind for name, kind in KINDS.items() if name in names), None)


def constructions(
    scope: Scope, node: ast.AST, call: ast.Call | None, seen: set[ast.AST]
) -> Iterator[tuple[Definition | Kind, Scope, ast.Call | None]]:
    """What an expression may build, each with the call that does it, if that can be told."""
    if node in seen:
        return
    if isinstance(node, ast.ClassDef):
        cls = Definition(scope.module, node)
        if kind := kind_of(base_names(cls)):
            yield kind, scope, call
        elif base_names(cls) & {"Module", "PreTrainedModel"}:
            yield cls, scope, call
        return
    seen.add(node)
    if isinstance(node, ast.Name | ast.Attribute):
        if kind := kind_of({ast.unparse(node).rpartition(".")[2]}):
            yield kind, scope, call
            return
        for inner, meaning in scope.meanings(node):
            is_method = ast.unparse(node).startswith("self.")  # of a layer that models share
            if is_about_models(inner.module) or is_method or isinstance(meaning, ast.ClassDef):
                for built, where, by in constructions(inner, meaning, call, seen):
                    yield built, (scope if by is call else where), by
    elif isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        if name not in ("isinstance", "issubclass", "type"):
            # What a getter returns is called later, and partial() calls its first argument.
            by = call if call and "get" in name else node
            made = list(constructions(scope, node.func, by, seen))
            yield from made
            for argument in [] if made else [*node.args, *(k.value for k in node.keywords)]:
                yield from constructions(scope, argument, node if name == "partial" else None, seen)
    elif isinstance(node, ast.FunctionDef):
        for returned in ast.walk(node):
            if isinstance(returned, ast.Return) and returned.value:
                yield from constructions(scope, returned.value, call, seen)
    else:
        for child in ast.iter_child_nodes(node):
            if child is not getattr(node, "test", None):
                yield from constructions(scope, child, call, seen)


def is_about_models(module: Module) -> bool:
    return ".models." in module.name


def passes(scope: Scope, call: ast.Call | None, parameter: str, pattern: str) -> bool:
    """Whether the call may give that parameter a value, by name or in some other argument."""
    if call is None:
        return True
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if parameter in keywords:
        return ast.unparse(keywords[parameter]) != "None"
    values = [*call.args, *keywords.values()]
    sources = [
        *values,
        *(v for value in values for v in local_values(scope.function).get(ast.unparse(value), [])),
    ]
    return None in keywords or any(re.search(pattern, ast.unparse(source)) for source in sources)


@dataclass(frozen=True)
class Child:
    path: tuple[str, ...]
    built: Definition | Kind
    configured: bool
    named: bool
    is_tower: bool


def child(
    path: tuple[str, ...], built: Definition | Kind, scope: Scope, call: ast.Call | None
) -> Child:
    looks_it_up = isinstance(built, Definition) and "vllm_config().quant_config" in built.text
    return Child(
        path,
        built,
        configured=looks_it_up or passes(scope, call, "quant_config", HOLDS_CONFIG),
        named=passes(scope, call, "prefix", r"prefix|\*args"),
        is_tower=bool(call and TOWER_SETTINGS.search(ast.unparse(call))),
    )


@cache
def constructors(cls: Definition) -> list[Definition]:
    """The methods that may build submodules, and the functions that they hand `self` to."""
    methods = [
        method
        for name, overloads in members(cls).items()
        for method in overloads
        if re.search("init|build|create|setup|make", name) and name != "_init_weights"
    ]
    helpers = [
        helper
        for method in methods
        for call in ast.walk(method.node)
        if isinstance(call, ast.Call) and call.args and ast.unparse(call.args[0]) == "self"
        for helper in method.module.find(ast.unparse(call.func))
    ]
    return methods + helpers


@cache
def children(cls: Definition) -> frozenset[Child]:
    found = set()
    for constructor in constructors(cls):
        function = constructor.node
        if isinstance(function, ast.FunctionDef) and function.args.args:
            scope = Scope(constructor.module, function, cls)
            for statement in ast.walk(function):
                for path, value in submodules(statement, function.args.args[0].arg):
                    made = constructions(scope, value, None, set())
                    found |= {child(path, *each) for each in made}
    return frozenset(found)


def submodules(statement: ast.AST, own_name: str) -> Iterator[tuple[tuple[str, ...], ast.expr]]:
    for target, value in assignments(statement):
        if isinstance(target, ast.Attribute) and ast.unparse(target.value) == own_name:
            repeated = REPEATERS.search(ast.unparse(statement))
            yield ((target.attr, BLOCK) if repeated else (target.attr,)), value
    # A model may hand the class of its blocks to its parent, or to the body that it builds.
    if isinstance(statement, ast.Call):
        is_parent = ast.unparse(statement.func) == "super().__init__"
        for keyword in statement.keywords:
            if re.search("layer" if is_parent else "layer_(type|class|cls)$", keyword.arg or ""):
                yield ("layers", BLOCK), keyword.value


def built_towers(cls: Definition) -> set[str]:
    """Those that a method builds, which each version of a model may define for itself."""
    return {
        target.attr
        for constructor in constructors(cls)
        for statement in ast.walk(constructor.node)
        for target, value in assignments(statement)
        if isinstance(target, ast.Attribute) and TOWER_BUILDER.match(ast.unparse(value))
    }


def read_model(top: Definition) -> Model:
    model = Model()

    def visit(cls: Definition, at: Layer, ancestors: set[Definition]) -> None:
        model.classes.update(lineage(cls))
        for each in children(cls):
            layer = Layer(
                at.path + each.path,
                each.built if isinstance(each.built, Kind) else at.kind,
                at.configured and each.configured,
                each.named,
                at.tower or (each.path[0] if each.is_tower and BLOCK not in at.path else None),
            )
            if isinstance(each.built, Kind):
                model.layers.add(layer)
            elif each.built not in ancestors:
                visit(each.built, layer, ancestors | {each.built})

    visit(top, Layer((), Kind.TABLE, True, True, None), {top})
    return model
