"""The extension in ../native. A function that returns only an int returns a status."""

from typing import Any

class _Struct:
    def __init__(self, *first_fields: int | None) -> None: ...
    @property
    def address(self) -> int: ...

class Format(_Struct):
    element: int
    scale: int
    block_rows: int
    block_cols: int
    packing: int
    scale_layout: int

class Tensor(_Struct):
    rows: int
    cols: int
    data: int
    scales: int
    data_size: int
    scales_size: int
    row_bytes: int
    scale_rows: int
    scale_cols: int
    tensor_scale: float
    @property
    def format(self) -> Format: ...
    def on(self, data: int, scales: int, /) -> Tensor: ...

class Rows(_Struct):
    first: int
    count: int
    indices: int

class Options(_Struct):
    rounding: int
    overflow: int
    scale_rule: int
    isa: int
    threads: int
    seed: int
    first_index: int
    row_stride: int
    pool: int
    amax: float
    tensor_scale: float

def version() -> str: ...
def status_text(status: int, /) -> str: ...
def format_name(index: int, /) -> str | None: ...
def type_name(type: int, /) -> str | None: ...
def isa_name(isa: int, /) -> str | None: ...
def isa_supported(isa: int, /) -> int: ...
def default_isa() -> int: ...
def format_from_name(format: Format, name: str, /) -> int: ...
def tensor_init(tensor: Tensor, format: Format, rows: int, cols: int, /) -> int: ...
def quantize(dst: Tensor, src: int, type: int, options: Options, /) -> int: ...
def quantize_calibrated(
    dst: Tensor, src: int, type: int, calibration: int, options: Options, /
) -> int: ...
def quantize_rows(
    dst: Tensor, rows: Rows | None, src: int, type: int, options: Options, /
) -> int: ...
def dequantize_rows(
    dst: int, type: int, src: Tensor, rows: Rows | None, options: Options, /
) -> int: ...
def repack_rows(
    dst: Tensor, dst_rows: Rows | None, src: Tensor, src_rows: Rows | None, options: Options, /
) -> int: ...
def convert(dst: int, to: int, src: int, source: int, count: int, options: Options, /) -> int: ...
def pk8_encode(
    dst: int,
    to: int,
    src: int,
    source: int,
    count: int,
    scales: int,
    random: int | None,
    options: Options,
    /,
) -> int: ...
def pk8_decode(
    dst: int, to: int, src: int, source: int, count: int, words: int, byte: int, options: Options, /
) -> int: ...
def amax(src: int, type: int, count: int, options: Options, /) -> tuple[int, float]: ...
def calibration_create(
    format: Format, cols: int, mean_squares: int, factors: int, rank: int, /
) -> tuple[int, int]: ...
def calibration_free(calibration: int, /) -> None: ...

# Of a NumPy array; and of a torch tensor that was just made, or 0 if it has none.
def address(array: Any, /) -> int: ...
def address_of_new(tensor: Any, /) -> int: ...

# None for a nested tensor.
def shape_of(x: Any, /) -> tuple[int, ...] | None: ...

# The address of `x`, if it is contiguous and in memory, with just this type, dtype, size in bytes
# and any shape; or else 0. With `on_write` it must be writeable, and is passed to that.
def find_in_numpy(
    kind: type, dtype: Any, size: int, shape: Any, on_write: Any, x: Any, /
) -> int: ...
def find_in_torch(
    kind: type, dtype: Any, size: int, shape: Any, on_write: Any, x: Any, /
) -> int: ...

# The code, bits and lanes of the tensor in a DLPack capsule.
def dlpack_type(capsule: object, /) -> tuple[int, int, int]: ...
def set_dlpack_type(capsule: object, code: int, bits: int, /) -> None: ...
