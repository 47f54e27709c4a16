"""Reading what --text names, without holding all of it."""

import contextlib
import glob
import heapq
import io
import itertools
import json
import random
import re
import shutil
import sys
import tempfile
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
from tqdm import tqdm

from .._library import Error
from . import chat

TABLES = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".arrow": "arrow"}
JSON_LINES = ".jsonl", ".ndjson"
SUFFIXES = *TABLES, *JSON_LINES, ".json", ".txt", ".md"
# The usual names of the column to read. The later ones count only if there is none of the earlier.
USUAL_COLUMNS = ("messages", "conversations", "conversation", "text"), ("content",)
HUB_ROWS = 20_000  # that are sampled from, since a data set there may have billions
CHUNK = 1 << 20  # characters

Record = str | list[dict[str, Any]]  # prose, or a conversation


class TextFile:
    """It may be compressed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.compression = fsspec.utils.infer_compression(path.name)
        self.suffix = Path(path.stem if self.compression else path.name).suffix.lower()
        with self._bytes() as file:
            head = file.read(4096)
        self.encoding = json.detect_encoding(head)
        self.head = head.decode(self.encoding, "replace").lstrip()

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            yield fsspec.compression.compr[self.compression](file, mode="rb")

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        with self._bytes() as file:
            yield io.TextIOWrapper(file, self.encoding)

    def count_characters(self) -> int:
        with self.open() as file:
            return sum(map(len, iter(lambda: file.read(CHUNK), "")))

    def read_pieces(self, count: int, size: int, stride: int) -> Iterator[str]:
        with self.open() as file:
            for _ in range(count):
                yield file.read(size)
                for done in range(size, stride, CHUNK):
                    file.read(min(stride - done, CHUNK))


class Table(NamedTuple):
    column: str
    records: Iterator[Record]


# ---- Rows ----


def _json_rows(file: TextFile) -> Iterator[Any]:
    """datasets would load an array whole, and stops at a key that the first lines lack."""
    import ijson

    with file.open() as lines:
        if file.suffix in JSON_LINES:
            for number, line in enumerate(lines, 1):
                try:
                    yield from [json.loads(line)] if line.strip() else []
                except json.JSONDecodeError as error:
                    raise Error(f"line {number} is not JSON ({error.msg})") from None
            return
        in_utf8 = types.SimpleNamespace(read=lambda size: lines.read(size).encode())
        prefix = "item" if file.head.startswith("[") else ""
        try:
            yield from ijson.items(in_utf8, prefix, multiple_values=True)
        except ijson.JSONError as error:
            raise Error(f"it is not JSON ({str(error).splitlines()[0]})") from None


def _as_row(value: Any) -> dict[str, Any]:
    """An array's items need not be objects."""
    if isinstance(value, dict):
        return value
    return {"messages" if isinstance(value, list) else "text": value}


def _table_rows(file: TextFile) -> Iterable[Any]:
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it reports each file read to a server
    kind, options = TABLES[file.suffix], dict[str, Any]()
    if kind == "csv":
        header = file.head.partition("\n")[0]
        separator = max(",;\t", key=header.count)
        # Left to guess types, it would make "NA" a null and stop at a column that changes.
        as_text = dict.fromkeys(range(header.count(separator) + 1), str)
        options = {
            "sep": separator,
            "encoding": file.encoding,
            "converters": as_text,
            "na_filter": False,
        }
    rows: Iterable[Any] = datasets.load_dataset(
        kind,
        data_files=glob.escape(str(file.path.absolute())),
        split="train",
        streaming=True,
        **options,
    )
    return rows


def _data_set_rows(name: str, seed: int) -> Iterable[Any]:
    """Of a folder, or of NAME or NAME:SUBSET on the Hub."""
    import datasets

    is_local = Path(name).is_dir()
    path, _, subset = (name, "", "") if is_local else name.partition(":")
    splits = datasets.load_dataset(path, subset or None, streaming=True)
    rows = splits.get("train", next(iter(splits.values()))).decode(False)
    if is_local:
        yield from rows
    else:  # with its files in a random order
        yield from itertools.islice(rows.shuffle(seed, buffer_size=1), HUB_ROWS)


# ---- Columns ----


def _is_text(value: Any) -> bool:
    """A CSV file has its numbers as strings."""
    if isinstance(value, str):
        return any(map(str.isalpha, value))
    return bool(value) and chat.is_conversation(value)


def _choose_column(row: dict[str, Any], wanted: str | None) -> str:
    textual = [key for key, value in row.items() if _is_text(value)]
    usual = ([key for key in row if key.lower() in names] for names in USUAL_COLUMNS)
    found = [key for key in row if key == wanted] if wanted else next(filter(None, usual), textual)
    if len(found) != 1:
        doubt = f"it has no column {wanted!r}" if wanted else "which column to read is not clear"
        raise Error(f"{doubt}; give --column one of these: {', '.join(map(repr, row))}")
    return found[0]


def _as_record(value: Any, column: str) -> Record:
    """A CSV file has its conversations as JSON in a string."""
    if isinstance(value, str) and value.lstrip().startswith("[{"):
        with contextlib.suppress(json.JSONDecodeError):
            value = turns if chat.is_conversation(turns := json.loads(value)) else value
    if isinstance(value, str) or chat.is_conversation(value):
        return value
    raise Error(
        f"its column {column!r} holds neither text nor conversations; give --column another"
    )


def _records(rows: Iterable[dict[str, Any]], column: str) -> Iterator[Record]:
    lacking = 0
    for row in tqdm(rows, desc="sampling", unit=" rows", delay=2, leave=False, disable=None):
        lacking += column not in row
        if value := row.get(column):
            yield _as_record(value, column)
    if lacking:
        print(f"warning: {lacking} rows have no {column!r}, and are left out", file=sys.stderr)


def _as_table(values: Iterable[Any], wanted: str | None) -> Table:
    rows = map(_as_row, values)
    first = next(rows, {"text": ""})
    column = _choose_column(first, wanted)
    return Table(column, _records(itertools.chain([first], rows), column))


# ---- Opening and sampling ----


def _open(name: str, path: Path, column: str | None, seed: int) -> TextFile | Table:
    if not path.is_file():
        is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+(:.+)?", name) and not path.parent.exists()
        if not path.is_dir() and (not is_hub_name or set(path.suffixes) & set(SUFFIXES)):
            raise Error("no such file; a data set on the Hub is named OWNER/NAME")
        return _as_table(_data_set_rows(name, seed), column)
    file = TextFile(path)
    if file.suffix in TABLES:
        return _as_table(_table_rows(file), column)
    if file.suffix in (".json", *JSON_LINES) or re.match(r'[\[\s]*\{\s*"', file.head):
        return _as_table(_json_rows(file), column)
    if column:
        raise Error("it is plain text, which has no columns; leave out --column")
    return file


@contextlib.contextmanager
def opened(name: str, column: str | None, seed: int) -> Iterator[TextFile | Table]:
    """A failure while it is read gets its name."""
    path = Path(name)
    with tempfile.TemporaryDirectory(prefix="mxcvt-", ignore_cleanup_errors=True) as scratch:
        if path.is_fifo() or path.is_char_device():  # which cannot be read twice
            with path.open("rb") as pipe, (path := Path(scratch, path.name)).open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        try:
            yield _open(name, path, column, seed)
        except UnicodeDecodeError:
            raise Error(f"{name} is not UTF-8 or UTF-16 text; convert it") from None
        except (ValueError, OSError, EOFError) as error:
            raise Error(f"{name}: {error}") from None


def sample(
    records: Iterable[Record], generator: random.Random, most_each: int, wanted: int
) -> list[Record]:
    """Records in a random order, with at least `wanted` characters if there are so many. None
    counts for more than `most_each`, so that a few long ones do not fill the sample."""
    kept: list[tuple[float, int, int, Record]] = []  # a heap, by a random priority
    total = 0
    for number, record in enumerate(records):
        priority = generator.random()
        if total >= wanted and priority < kept[0][0]:
            continue
        size = len(record) if isinstance(record, str) else chat.count_characters(record)
        heapq.heappush(kept, (priority, number, min(size, most_each), record))
        total += min(size, most_each)
        while total - kept[0][2] >= wanted:
            total -= heapq.heappop(kept)[2]
    return [record for *_, record in sorted(kept, reverse=True)]
