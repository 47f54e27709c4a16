"""What only Windows can get wrong, under wine."""

import itertools
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
import torch
from command import entry, save_folder, small_model, snapshot, write_raw
from samples import bits, weights
from twin import WINDOWS, on_linux, on_windows

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(WINDOWS[1]).parents[1]
DLL = BUILD / "src/libmxcvt-1.dll"
NVFP4 = ["--format", "nvfp4"]
IN, OUT = Path("in"), Path("out")


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, **options)


def objdump(*arguments):
    return output_of("x86_64-w64-mingw32-objdump", *arguments)


def run(*arguments, status=0, **options):
    result = on_windows(arguments, **options)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


@pytest.fixture
def expected():
    on_linux(["quantize", small_model(IN), "expected", *NVFP4], check=True)
    return snapshot(Path("expected"))


# ---- The binaries ----


def test_a_helper_gets_the_arguments_and_gives_its_status():
    Path("helper.c").write_text(
        "#include <stdio.h>\n"
        'int main(int n, char **v) { while (*++v) printf("[%s]", *v); return n; }'
    )
    Path("a b").mkdir()
    command = ["wine", shutil.copy(WINDOWS[1], "a b")]
    output_of("x86_64-w64-mingw32-gcc-posix", "helper.c", "-o", "mxcvt-evaluate.exe")
    words = ["evaluate", "c d", "", 'e"f', "g\\"]
    missing = on_linux(words, program=command, stdin=subprocess.DEVNULL)  # not in this folder
    assert (missing.returncode, "pip install" in missing.stderr) == (1, True)
    shutil.move("mxcvt-evaluate.exe", "a b")
    done = on_linux(words, program=command, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (5, '[c d][][e"f][g\\]')


def test_the_dll_exports_the_api_and_the_command_nothing():
    def exports(binary):
        return re.findall(
            r"^\t\[ *\d+\](?: \+base\[ *\d+\] +\w+)? (\w+)$", objdump("-p", binary), re.M
        )

    assert exports(DLL) == (ROOT / "tests/frozen/symbols.txt").read_text().split()
    assert exports(WINDOWS[1]) == []


@pytest.mark.parametrize("binary", [DLL, WINDOWS[1]])
def test_nothing_of_mingws_is_needed_beside_them(binary):
    needed = {name.lower() for name in re.findall(r"DLL Name: (\w+)", objdump("-p", binary))}
    assert {"kernel32", "msvcrt"} <= needed <= {"kernel32", "msvcrt", "advapi32", "shell32"}


def test_no_wide_vector_is_moved_as_if_the_stack_were_aligned():
    """This covers the tiers that the CPU cannot run."""
    code = objdump("-d", DLL)
    assert re.search(r"vmov\w+ +%zmm\d+,\S*\(%rsp\)", code)
    assert re.findall(r"vmov(?:ap[sd]|dqa\d*) .*[yz]mm.*", code) == []


def test_programs_link_the_installed_library():
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", Path("root").resolve())
    prefix = next(Path().resolve().rglob("mxcvt.h")).parents[1]
    cmake = ["cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_SYSTEM_NAME=Windows"]
    cmake += ["-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix"]
    output_of(*cmake, "-S", ROOT / "examples/embedding_table", "-B", "table")
    output_of("ninja", "-C", "table")
    assert "libmxcvt-1.dll" in objdump("-p", "table/embedding_table.exe")
    environment = os.environ | {"WINEPATH": str(prefix / "bin")}
    found = output_of("wine", "table/embedding_table.exe", env=environment)
    assert found == "tokens 907 3 907: 3 4 3\n"

    version = run("--version").split()[1]
    output_of(*cmake, "-S", ROOT / "tests/cmake", "-B", "static", f"-DVERSION={version}")
    output_of("ninja", "-C", "static")
    assert output_of("wine", "static/version.exe") == f"{version} {version}\n"


# ---- Paths ----


@pytest.mark.parametrize("folder", ["模型 größe 🦙", "/".join(4 * [90 * "x"])])
def test_paths_of_any_script_and_length(expected, folder):
    home = Path(folder)
    home.mkdir(parents=True)
    IN.rename(home / "вход")
    (home / "вход/説明.txt").write_bytes(b"a\nb\x1a\r\n")
    assert "выход: " in run("quantize", home / "вход", home / "выход", *NVFP4)
    assert snapshot(home / "выход") == expected | {"説明.txt": b"a\nb\x1a\r\n"}


@pytest.mark.parametrize(
    "spelling",
    ["{}\\", ".\\{}", "Z:{}", "Z:{here}\\{}", "z:{here}/{}/", "\\\\?\\Z:{here}\\{}", "x\\..\\{}"],
)
def test_each_way_to_write_a_path(expected, spelling):
    Path("x").mkdir()
    here = str(Path.cwd()).replace("/", "\\")
    run("quantize", *(spelling.format(name, here=here) for name in (IN, OUT)), *NVFP4)
    assert snapshot(OUT) == expected


def test_the_input_is_never_the_output():
    source = snapshot(small_model(IN, shards=1))
    Path("hard.safetensors").hardlink_to(IN / "model.safetensors")
    for out in ["IN", "In\\deeper", "in\\MODEL.safetensors", "hard.safetensors", "in."]:
        assert "is the input" in run("quantize", IN, out, *NVFP4, "--force", status=1)
    assert snapshot(IN) == source


def test_a_device_is_no_output():
    small_model(IN, shards=1)
    assert "not a regular" in run("quantize", "in/model.safetensors", "NUL", *NVFP4, status=1)


@pytest.mark.parametrize("name", ["..\\a.safetensors", "Z:a.safetensors"])
def test_an_index_cannot_lead_out_of_its_folder(name):
    index = small_model(IN) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": name}}))
    assert "directly in its folder" in run("info", IN, status=1)


def test_a_path_in_a_command_to_copy_is_quoted_for_powershell():
    said = run("quantize", small_model(IN), "it's \u2019$x", *NVFP4, "--dry-run")
    assert "vllm serve 'it''s \u2019\u2019$x'" in said


def test_a_file_past_4_gib():
    """Most of the input is a hole, which is copied."""
    far, values = (4 << 30) + 64, bits(weights(64, 256))
    header = {
        "a": entry("F32", [far // 4], 0, far),
        "layers.0.up_proj.weight": entry("BF16", [64, 256], far, far + len(values)),
    }
    with write_raw(Path("in.safetensors"), header).open("r+b") as file:
        file.seek(far - 8, os.SEEK_END)
        file.write(struct.pack("<2f", 1, 2) + values)
    digests = []
    for launch in (on_linux, on_windows):
        launch(["quantize", "in.safetensors", "out.safetensors", *NVFP4], check=True)
        assert Path("out.safetensors").stat().st_size > far
        digests.append(output_of("cksum", "out.safetensors"))
        Path("out.safetensors").unlink()
    assert digests[0] == digests[1]


def test_globs_pick_what_fnmatch_does():
    draw = random.Random(1)
    leaves = ["".join(leaf) for n in (1, 2, 3) for leaf in itertools.product("aB1]-é", repeat=n)]
    tensors = {f"layers.0.{leaf}.weight": torch.ones(1, 32) for leaf in leaves}
    save_folder(IN, tensors)
    Path("layers.0.a").touch()  # which the C library could put in a glob's place
    pieces = ["*", "?", "a", "b", "B", "é", "\\]", "[", "[a-c]", "[!a]", "[^1-]", "[]a]", "[\\]1]"]
    pieces += ["[[:upper:]]", "[![:alnum:]é]"]
    picked = set()
    for _ in range(150):
        glob = "layers.?." + "".join(draw.choices(pieces, k=draw.randint(1, 3)))
        arguments = ["quantize", IN, "o.safetensors", *NVFP4, "--dry-run", "--skip", glob]
        ours = on_linux(arguments).stdout
        assert (glob, on_windows(arguments).stdout) == (glob, ours)
        picked.add(ours)
    assert len(picked) > 40


# ---- Nothing is lost ----


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), "full"])
def test_a_fault_at_every_write(injector, expected, fault):
    """Wine's server does the renaming, so only writes and new folders go wrong."""
    source, arguments, failures = snapshot(IN), ["quantize", IN, OUT, *NVFP4, "--force"], 0
    for step in itertools.count(1):
        shutil.rmtree(OUT, ignore_errors=True)
        shutil.copytree(IN, OUT)
        result = on_windows(arguments, env=injector(fault, step))
        if "fault\n" not in result.stderr:
            break
        if result.stderr.startswith("fault\nwine: "):  # before the command began
            continue
        if result.returncode != 0:
            failures += 1
            assert fault != "full" or "Disk full" in result.stderr
            assert {k: v for k, v in snapshot(OUT).items() if "partial" not in k} == source
            finished = (OUT / "mxcvt-partial/0").exists()
            assert ("resuming with" in run(*arguments, "--resume")) == finished
        assert snapshot(OUT) == expected
    assert failures > 15


def test_two_runs_do_not_share_an_output(injector, expected):
    arguments = ["quantize", str(IN), str(OUT), *NVFP4]
    for step in itertools.count(1):  # until it is held with the lock
        with subprocess.Popen(
            WINDOWS + arguments, env=injector(int(signal.SIGSTOP), step)
        ) as first:
            assert os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1])
            has_lock = (OUT / "mxcvt-partial/writing").exists()
            refused = has_lock and run(*arguments, "--force", status=1)
            first.send_signal(signal.SIGCONT)
        assert (first.returncode, snapshot(OUT)) == (0, expected)
        if has_lock:
            break
        shutil.rmtree(OUT)
    assert "another mxcvt" in refused
