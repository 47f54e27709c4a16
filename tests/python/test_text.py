"""What --text takes: prose, tables and conversations, from files, folders and the Hub."""

import bz2
import csv
import gzip
import json
import lzma
import os
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from pathlib import Path

import hub
import pyarrow
import pyarrow.parquet
import pytest
import transformers
from tiny_models import save_tokenizer

import mxcvt
from mxcvt._language.text import Request, read_passages

TEXTS = [f'w{2 + i} , "\nw{3 + i} ;' + " w9" * (i % 5) for i in range(40)]
ROWS = [{"id": i, "text": text, "url": f"u{i}"} for i, text in enumerate(TEXTS)]
# The words w40 and w41 stand for the two roles.
TEMPLATE = """{% for m in messages %}
{% if m.role not in ('user', 'assistant') %}{{ raise_exception('no such role') }}{% endif %}
{{ 'w40' if m.role == 'user' else 'w41' }} {{ m.content }} {% endfor %}"""
MESSAGES = [{"role": "user", "content": "w2 w3"}, {"role": "assistant", "content": "w4"}]
RENDERED = [40, 2, 3, 41, 4]


@pytest.fixture
def read():
    save_tokenizer("tokenizer")
    tokenizer = transformers.AutoTokenizer.from_pretrained("tokenizer")

    def call(name, tokens=10_000, template=TEMPLATE, **request):
        tokenizer.chat_template = template
        passages, _ = read_passages(str(name), tokenizer, Request(tokens, **request))
        return [passage.tolist() for passage in passages]

    return call


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def save(name, rows, encoding="utf-8", delimiter=","):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix.lower() in (".csv", ".tsv"):
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)
    else:
        text = json.dumps(rows, indent=1) if path.suffix == ".json" else as_lines(rows) + "\n"
        path.write_text(text, encoding, newline="\r\n")
    return name


# ---- Tables ----


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jsonl", {"encoding": "utf-8-sig"}),
        ("a.jsonl", {"encoding": "utf-16"}),
        ("a.json", {}),
        ("a.json", {"encoding": "utf-16"}),
        ("lines.txt", {}),
        ("a.csv", {}),
        ("A [1].CSV", {"encoding": "utf-8-sig", "delimiter": ";"}),
        ("a.tsv", {"encoding": "utf-16", "delimiter": "\t"}),
        ("a.parquet", {}),
    ],
)
def test_every_kind_of_file_gives_the_same_passages(read, name, options):
    expected = read(save("clean.jsonl", ROWS))
    assert sorted(expected) == [[2 + i, 1, 1, 3 + i, 1, *[9] * (i % 5)] for i in range(40)]
    assert read(save(name, ROWS, **options)) == expected


def save_any(name):
    if name.endswith(".txt"):
        Path(name).write_text("\n".join(TEXTS))
    else:
        save(name, ROWS)
    return Path(name)


TOLD_BY_CONTENT = "a.txt", "a.jsonl", "a.json"


@pytest.mark.parametrize("name", [*TOLD_BY_CONTENT, "a.csv"])
def test_a_text_file_may_be_compressed(read, name):
    expected = read(path := save_any(name))
    for suffix, library in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        Path(f"{name}.{suffix}").write_bytes(library.compress(path.read_bytes()))
        assert read(f"{name}.{suffix}") == expected
    with zipfile.ZipFile(f"{name}.zip", "w") as archive:
        archive.write(name)
    assert read(f"{name}.zip") == expected


@pytest.mark.parametrize(
    ("name", "pipe"),
    [*((name, "63") for name in TOLD_BY_CONTENT), ("a.csv", "b.csv"), ("a.parquet", "b.parquet")],
)
def test_a_file_may_come_through_a_pipe(read, name, pipe):
    expected = read(path := save_any(name))
    os.mkfifo(pipe)
    threading.Thread(target=Path(pipe).write_bytes, args=[path.read_bytes()], daemon=True).start()
    assert read(pipe) == expected


def test_a_folder_and_an_array_of_strings(read):
    expected = read(save("clean.jsonl", ROWS))
    save("set/train-0.parquet", ROWS[:25]), save("set/train-1.parquet", ROWS[25:])
    save("set/test.parquet", ROWS[:3])
    assert read("set") == expected
    assert read(save("strings.json", TEXTS)) == expected


def test_cells_of_a_csv_file_stay_text(read):
    """A reader of tables guesses each column's type, from the first rows."""
    rows = [{"text": text, "note": ""} for text in ["7"] * 12_000 + ["NA", "w5 w6"]]
    rows[-1]["note"] = "late"
    passages = read(save("a.csv", rows), 100_000)
    assert (len(passages), [5, 6] in passages) == (len(rows), True)


def test_a_doubt_is_settled_by_the_column(read):
    save("a.jsonl", [{"id": 1, "question": "w2", "answer": "w3"}])
    with pytest.raises(mxcvt.Error, match="--column one of these: 'id', 'question', 'answer'"):
        read("a.jsonl")
    assert read("a.jsonl", column="answer") == [[3]]
    assert read(save("b.csv", [{"id": 1, "body": "w4"}])) == [[4]]


def test_rows_without_the_column_are_reported(read, capsys):
    assert read(save("a.jsonl", [{"text": "w2"}, {"text": None}, {"body": "w3"}])) == [[2]]
    assert "1 rows have no 'text'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("a.jsonl", '{"text": "w2"}\n{"text": ', None, "line 2 is not JSON"),
        ("a.json", '[{"text": "w2"}, {"text": ', None, "not JSON"),
        ("a.jsonl", '{"text": "w2"}', "body", "no column 'body'; .* 'text'"),
        ("a.jsonl", '{"text": "w2", "n": [1]}', "n", "neither text nor conversations"),
        ("a.jsonl", '{"text": ""}', None, "no text in its column 'text'"),
        ("a.jsonl", "", None, "no text"),
        ("a.csv", "", None, "a.csv"),
        ("a.csv", "text\ndéjà", None, "not UTF-8"),
        ("a.parquet", "w2", None, "a.parquet: "),
        ("a.txt", "w2", "text", "plain text, which has no columns"),
        ("absent.txt", None, None, "no such file"),
        ("data/absent.jsonl", None, None, "no such file"),
    ],
)
def test_refusals(read, name, content, column, message):
    if content is not None:
        Path(name).write_text(content, "latin-1")
    with pytest.raises(mxcvt.Error, match=message):
        read(name, column=column)


# ---- Conversations ----


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.jsonl", {"id": "a", "prompt": "w7", "messages": MESSAGES}),
        ("a.parquet", {"messages": MESSAGES}),
        ("a.csv", {"messages": json.dumps(MESSAGES)}),
        ("a.json", MESSAGES),
        ("a.jsonl", {"chosen": MESSAGES, "score": 1}),
        (
            "a.json",
            {
                "conversations": [
                    {"from": "human", "value": "w2 w3"},
                    {"from": "gpt", "value": "w4"},
                ]
            },
        ),
        (
            "a.jsonl",
            {
                "messages": [
                    {"role": "user", "content": [{"type": "image"}, {"text": "w2 w3"}]},
                    MESSAGES[1],
                ]
            },
        ),
    ],
)
def test_conversations_go_through_the_chat_template(read, name, row):
    assert read(save(name, [row, row])) == [RENDERED] * 2


def test_conversations_that_cannot_be_rendered(read, capsys):
    odd = {"messages": [{"role": "system", "content": "w2"}]}
    assert read(save("a.jsonl", [{"messages": MESSAGES}] * 2 + [odd])) == [RENDERED] * 2
    assert "refuses 1 of 3 conversations (no such role)" in capsys.readouterr().err
    with pytest.raises(mxcvt.Error, match="refuses 1 of 1"):
        read(save("b.jsonl", [odd]))
    with pytest.raises(mxcvt.Error, match="no chat template"):
        read("a.jsonl", template=None)


# ---- Sampling ----


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt"])
def test_a_large_file_is_sampled_from_end_to_end_and_not_loaded(read, name):
    texts = [f"w{2 + i // 1000} " * 250 for i in range(40_000)]
    if name == "a.txt":
        Path(name).write_text("\n".join(texts))
    else:
        save(name, [{"text": text} for text in texts])
    tracemalloc.start()
    passages = read(name, 64 * 100, length=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path(name).stat().st_size / 4
    assert 6400 <= sum(map(len, passages)) < 6400 + 64
    assert {(passage[10] - 2) // 10 for passage in passages} >= {0, 1, 2, 3}


def test_the_seed_chooses_the_rows(read):
    save("a.jsonl", ROWS)
    assert read("a.jsonl", 30) == read("a.jsonl", 30) != read("a.jsonl", 30, seed=1)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_passages_have_the_length_asked_for(read, name):
    text = "w2 w3 " * 2000
    Path(name).write_text(text if name == "a.txt" else as_lines([{"text": text}]))
    assert [*map(len, read(name, 3000, length=1000))] == [1000] * 3


# ---- The Hub ----


CARD = """---
configs:
- {config_name: a, data_files: a.jsonl, default: true}
- {config_name: b, data_files: b.jsonl}
---
"""
DATA_SET = {
    "README.md": CARD.encode(),
    "a.jsonl": as_lines([{"text": "w2 w3"}]).encode(),
    "b.jsonl": as_lines([{"messages": MESSAGES}]).encode(),
}

READ_FROM_THE_HUB = """
import mxcvt
from mxcvt._language import data

for name in "some/set", "some/set:b", "some/set:c", "other/set":
    try:
        with data.opened(name, None, 0) as table:
            print([*table.records])
    except mxcvt.Error as error:
        print(error)
"""


def test_a_data_set_on_the_hub():
    with hub.serving({"some/set": DATA_SET}) as (environment, _):
        command = [sys.executable, "-c", READ_FROM_THE_HUB]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    default, subset, no_subset, no_set = done.stdout.splitlines()
    assert (default, subset) == ("['w2 w3']", str([MESSAGES]))
    assert no_subset.startswith("some/set:c: ")
    assert "['a', 'b']" in no_subset
    assert no_set.startswith("other/set: ")
