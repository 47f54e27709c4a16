"""The names in mxcvt.h, and its errors and options. Its functions and structs are in _native."""

import itertools
from collections.abc import Callable

from . import _native
from ._native import Options
from ._system import LIBRARY_DIR


def get_include() -> str:
    """The folder of mxcvt.h."""
    return str(LIBRARY_DIR.with_name("include"))


def get_library_dir() -> str:
    """The folder of the shared library. Its `cmake` folder serves as a CMAKE_PREFIX_PATH."""
    return str(LIBRARY_DIR)


class Error(ValueError):
    """A name, a value or a combination that mxcvt does not accept."""


def check(status: int) -> None:
    if status:
        raise Error(_native.status_text(status))


class Choices(dict[str, int]):
    """The names of a C enum, whose lookup explains a miss."""

    def __init__(self, keyword: str, *names: str) -> None:
        super().__init__(zip(names, itertools.count()))
        self.keyword, self.names = keyword, names

    def __missing__(self, name: object) -> int:
        raise Error(f"{self.keyword} must be one of {', '.join(self)}, not {name!r}")


def _names(name_of: Callable[[int], str | None]) -> tuple[str, ...]:
    return tuple(map(str, itertools.takewhile(bool, map(name_of, itertools.count()))))


VERSION = _native.version()
FORMATS = _names(_native.format_name)
TYPES = Choices("a type", *_names(_native.type_name))
ISAS = Choices("isa", *_names(_native.isa_name))
PACKINGS = Choices("packing", "low_first", "high_first", "bytes", "gguf")
SCALE_LAYOUTS = Choices("scale_layout", "row_major", "cublas", "cdna4")
ROUNDINGS = Choices("rounding", "nearest", "zero", "stochastic")
OVERFLOWS = Choices("overflow", "default", "saturate", "nonfinite")
SCALE_RULES = Choices(
    "scale_rule",
    "default",
    "floor",
    "ceil",
    "rceil",
    "even",
    "amax",
    "search",
    "given",
    "search_subnormal",
)
MAX_RANK = 128
WHOLE_AXIS = 2**32 - 1
WIDE_TYPES = ("f32", "f16", "bf16")
SOURCE_TYPES = (*WIDE_TYPES, "f64")
FP8_TYPES = ("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz")
SUB_BYTE_TYPES = ("e2m3", "e3m2", "e2m1")
WIDE_CODES = frozenset(TYPES[name] for name in WIDE_TYPES)
SOURCE_CODES = frozenset(TYPES[name] for name in SOURCE_TYPES)


def supported_isas() -> tuple[str, ...]:
    """The tiers of kernels that can run here."""
    return tuple(name for name, isa in ISAS.items() if isa and _native.isa_supported(isa))


def default_isa() -> str:
    """The tier that runs unless `isa=` names another; "auto" if MXCVT_ISA's cannot run."""
    return ISAS.names[_native.default_isa()]


def make_options(
    threads: int | None = None,
    isa: str = "auto",
    overflow: str = "default",
    rounding: str = "nearest",
    seed: int = 0,
    first_index: int = 0,
    scale_rule: str = "default",
    amax: float | None = None,
    tensor_scale: float | None = None,
) -> Options:
    if threads is not None and not 1 <= threads < 2**32:
        raise Error(f"threads must be 1 or more, not {threads}")
    choices = ROUNDINGS[rounding], OVERFLOWS[overflow], SCALE_RULES[scale_rule], ISAS[isa]
    options = Options(*choices, threads, seed, first_index)
    if amax is not None:
        options.amax = amax
    if tensor_scale is not None:
        options.tensor_scale = tensor_scale
        if options.tensor_scale == 0:  # which the library would take as unset
            raise Error("tensor_scale must be positive and finite")
    return options
