"""mxcvt.h, through ctypes, which releases the GIL for each call."""

import ctypes
import itertools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._system import LIBRARY_NAME

_PACKAGE = Path(__file__).parent


def get_include() -> str:
    """The folder of mxcvt.h."""
    return str(_PACKAGE / "include")


def get_library_dir() -> str:
    """The folder of the shared library. Its `cmake` folder serves as a CMAKE_PREFIX_PATH."""
    return str(_PACKAGE / "lib")


class Error(ValueError):
    """A name, a value or a combination that mxcvt does not accept."""


class Format(ctypes.Structure):
    _fields_ = (
        ("element", c_int),
        ("scale", c_int),
        ("block_rows", c_uint32),
        ("block_cols", c_uint32),
        ("packing", c_int),
        ("scale_layout", c_int),
        ("reserved", c_uint32 * 6),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("format", Format),
        ("rows", c_size_t),
        ("cols", c_size_t),
        ("data", c_void_p),
        ("scales", c_void_p),
        ("data_size", c_size_t),
        ("scales_size", c_size_t),
        ("row_bytes", c_size_t),
        ("scale_rows", c_size_t),
        ("scale_cols", c_size_t),
        ("tensor_scale", c_float),
        ("reserved", c_uint32 * 7),
    )


class Rows(ctypes.Structure):
    _fields_ = (
        ("first", c_size_t),
        ("count", c_size_t),
        ("indices", c_void_p),
        ("reserved", c_uint64 * 3),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("rounding", c_int),
        ("overflow", c_int),
        ("scale_rule", c_int),
        ("isa", c_int),
        ("threads", c_uint32),
        ("amax", c_float),
        ("tensor_scale", c_float),
        ("seed", c_uint64),
        ("first_index", c_uint64),
        ("row_stride", c_size_t),
        ("reserved", c_uint64 * 6),
    )


_library = ctypes.CDLL(str(Path(get_library_dir(), LIBRARY_NAME)))


def _declare(name: str, result: type | None, *arguments: type) -> Callable[..., Any]:
    function = getattr(_library, "mxcvt_" + name)
    function.restype, function.argtypes = result, arguments
    return function  # type: ignore[no-any-return]


_OPTIONS, _TENSOR, _ROWS = POINTER(Options), POINTER(Tensor), POINTER(Rows)
_ENDS = c_void_p, c_int, c_void_p, c_int, c_size_t  # dst and src with their types, and a count
format_from_name = _declare("format_from_name", c_int, POINTER(Format), c_char_p)
tensor_init = _declare("tensor_init", c_int, _TENSOR, POINTER(Format), c_size_t, c_size_t)
quantize = _declare("quantize", c_int, _TENSOR, c_void_p, c_int, _OPTIONS)
calibration_create = _declare(
    "calibration_create",
    c_int,
    POINTER(c_void_p),
    POINTER(Format),
    c_size_t,
    c_void_p,
    c_void_p,
    c_size_t,
)
calibration_free = _declare("calibration_free", None, c_void_p)
quantize_calibrated = _declare(
    "quantize_calibrated", c_int, _TENSOR, c_void_p, c_int, c_void_p, _OPTIONS
)
dequantize = _declare("dequantize", c_int, c_void_p, c_int, _TENSOR, _OPTIONS)
quantize_rows = _declare("quantize_rows", c_int, _TENSOR, _ROWS, c_void_p, c_int, _OPTIONS)
dequantize_rows = _declare("dequantize_rows", c_int, c_void_p, c_int, _TENSOR, _ROWS, _OPTIONS)
repack_rows = _declare("repack_rows", c_int, _TENSOR, _ROWS, _TENSOR, _ROWS, _OPTIONS)
convert = _declare("convert", c_int, *_ENDS, _OPTIONS)
pk8_encode = _declare("pk8_encode", c_int, *_ENDS, c_void_p, c_void_p, _OPTIONS)
pk8_decode = _declare("pk8_decode", c_int, *_ENDS, c_void_p, ctypes.c_uint, _OPTIONS)
amax = _declare("amax", c_int, POINTER(c_float), c_void_p, c_int, c_size_t, _OPTIONS)
_status_text = _declare("status_text", c_char_p, c_int)
_isa_supported = _declare("isa_supported", c_int, c_int)
_default_isa = _declare("default_isa", c_int)


def check(status: int) -> None:
    if status:
        raise Error(_status_text(status).decode())


class Choices(dict[str, int]):
    """The names of a C enum, whose lookup explains a miss."""

    def __init__(self, keyword: str, *names: str) -> None:
        super().__init__(zip(names, itertools.count()))
        self.keyword, self.names = keyword, names

    def __missing__(self, name: object) -> int:
        raise Error(f"{self.keyword} must be one of {', '.join(self)}, not {name!r}")


def _names(function: str, index: type) -> tuple[str, ...]:
    names = map(_declare(function, c_char_p, index), itertools.count())
    return tuple(name.decode() for name in itertools.takewhile(bool, names))


VERSION: str = _declare("version", c_char_p)().decode()
FORMATS = _names("format_name", c_size_t)
TYPES = Choices("a type", *_names("type_name", c_int))
ISAS = Choices("isa", *_names("isa_name", c_int))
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


def supported_isas() -> tuple[str, ...]:
    """The tiers of kernels that can run here."""
    return tuple(name for name, isa in ISAS.items() if isa and _isa_supported(isa))


def default_isa() -> str:
    """The tier that runs unless `isa=` names another; "auto" if MXCVT_ISA's cannot run."""
    return ISAS.names[int(_default_isa())]


def make_options(
    threads: int,
    isa: str,
    overflow: str = "default",
    rounding: str = "nearest",
    seed: int = 0,
    first_index: int = 0,
) -> Options:
    if not 1 <= threads < 2**32:
        raise Error(f"threads must be 1 or more, not {threads}")
    options = Options(ROUNDINGS[rounding], OVERFLOWS[overflow], 0, ISAS[isa], threads)
    if seed or first_index:
        options.seed, options.first_index = seed, first_index
    return options
