import contextlib
import fcntl
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from command import (
    COMMAND,
    assert_same_tensors,
    load,
    refusal,
    run,
    save_folder,
    small_model,
    snapshot,
)
from safetensors.torch import save_file
from samples import weights

QUANTIZE = ["quantize", "in", "out", "--format", "nvfp4"]
IN, OUT, STAGING = Path("in"), Path("out"), Path("out/mxcvt-partial")


@pytest.fixture
def with_fault(injector):
    def run_with(fault, step, *arguments):
        """None if the command ended before that step."""
        result = subprocess.run(
            [COMMAND, *arguments],
            env=injector(fault, step),
            capture_output=True,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        return result if "fault\n" in result.stderr else None

    return run_with


@pytest.fixture
def finished():
    run(*QUANTIZE[:1], small_model(IN), "expected", *QUANTIZE[3:])
    return snapshot(Path("expected"))


def visible(folder):
    return {name: content for name, content in snapshot(folder).items() if "partial" not in name}


def survive_a_fault_at_every_step(with_fault, fault, arguments, finished, replacing):
    source, flags = snapshot(IN), ["--force"] if replacing else []
    for step in itertools.count(1):
        shutil.rmtree(OUT, ignore_errors=True)
        if replacing:
            shutil.copytree(IN, OUT)
        result = with_fault(fault, step, *arguments, *flags)
        if result is None:
            break
        assert snapshot(IN) == source
        if (OUT / "config.json").exists():
            assert visible(OUT) in (finished, source), step
        if visible(OUT) != finished or (STAGING / "publishing").exists():
            assert result.returncode == (1 if fault == "full" else -fault), result.stderr
            run(*arguments, "--resume", *flags)
            assert snapshot(OUT) == finished, step
        run("info", OUT)
    assert step > 25


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), int(signal.SIGINT), "full"])
@pytest.mark.parametrize("replacing", [False, True])
def test_a_fault_at_every_step(with_fault, finished, fault, replacing):
    survive_a_fault_at_every_step(with_fault, fault, QUANTIZE, finished, replacing)


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), "full"])
@pytest.mark.parametrize(
    "line",
    [
        "quantize in out --format nvfp4 --layout modelopt",
        "quantize in out --format fp8_block --layout fp8",
        "quantize in out --format mxfp4 --layout mlx",
        "quantize in out --format mxfp4 --layout gpt-oss",
        "quantize in out --format nvfp4 --set *.0.*=mxfp8",
        "quantize in out --format nvfp4 --calibration stats --activations static",
        "quantize in out --like small",
        "repack small out --layout modelopt",
    ],
)
def test_a_fault_under_each_kind_of_output(with_fault, fault, line):
    if "gpt-oss" in line:
        stacks = [{f"model.layers.{i}.mlp.experts.down_proj": weights(2, 64, 64)} for i in range(2)]
        save_folder(IN, *stacks, config={"model_type": "gpt_oss"})
    else:
        small_model(IN, shards=2, rows=128)
        (IN / "README.md").write_text("A card")
        run("quantize", IN, "small", "--format", "nvfp4")
    named = {f"model.layers.{i}.mlp.down_proj.weight": {"input": "x"} for i in range(2)}
    inputs = {"x.mean_squares": torch.linspace(1, 2, 256), "x.amax": torch.tensor(3.0)}
    save_file(inputs, "stats", {"mxcvt_statistics": json.dumps({"version": 1, "weights": named})})
    run(*line.split())
    survive_a_fault_at_every_step(with_fault, fault, line.split(), snapshot(OUT), replacing=True)


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), "full"])
def test_one_file_is_replaced_in_one_step(with_fault, fault):
    small_model(IN)
    out = Path("out.safetensors")
    arguments = ["quantize", "in", str(out), "--format", "mxfp6", "--force"]
    run(*arguments)
    new = out.read_bytes()
    for step in itertools.count(1):
        out.write_bytes(b"old")
        if not with_fault(fault, step, *arguments):
            break
        assert out.read_bytes() in (b"old", new)
    assert step > 10
    assert sorted(Path().iterdir()) == [IN, out]


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), "full"])
@pytest.mark.parametrize("names", [["00001-of-00002", "00002-of-00002"], ["joined"]])
def test_old_gguf_files_never_mix_with_new_ones(with_fault, fault, names):
    writer = gguf.GGUFWriter(Path("in.gguf"), "llama", split_max_tensors=1)
    for i in range(2):
        writer.add_tensor(f"blk.{i}.ffn_up.weight", np.ones((2, 64), "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    outs = [Path(f"out-{name}.gguf") for name in names]
    arguments = ["quantize", "in-00001-of-00002.gguf", str(outs[0]), "--format=nvfp4", "--force"]
    run(*arguments)
    new = [path.read_bytes() for path in outs]
    for step in itertools.count(1):
        for path in outs:
            path.write_bytes(b"old")
        if not with_fault(fault, step, *arguments):
            break
        left = {path.read_bytes() for path in outs if path.exists()}
        assert left or len(outs) > 1
        assert left <= {b"old"} or left <= {*new}
        run(*arguments, "--resume")
        assert [path.read_bytes() for path in outs] == new
    assert step > (15 if len(outs) > 1 else 10)


def interrupt_after_one_shard(with_fault, *flags):
    for step in itertools.count(1):
        shutil.rmtree(OUT, ignore_errors=True)
        with_fault(int(signal.SIGKILL), step, *QUANTIZE, *flags)
        if (STAGING / "0").exists():
            return


def test_resume_keeps_finished_shards(with_fault, finished):
    interrupt_after_one_shard(with_fault)
    kept = (STAGING / "0").stat()
    assert "unfinished" in refusal("info", OUT)
    assert "add --resume" in refusal(*QUANTIZE)
    assert "1 of 3 shards finished" in run(*QUANTIZE, "--resume").stderr
    assert (OUT / "model-00001-of-00003.safetensors").stat().st_mtime_ns == kept.st_mtime_ns
    assert snapshot(OUT) == finished


def test_resume_helps_an_unsharded_model_that_is_given_shards(with_fault):
    run("quantize", small_model(Path("three")), "expected", *QUANTIZE[3:])
    save_folder(IN, load(Path("three")))
    flags = ["--max-shard-size", "10kB"]
    interrupt_after_one_shard(with_fault, *flags)
    assert "1 of 3 shards finished" in run(*QUANTIZE, *flags, "--resume").stderr
    assert_same_tensors(load(OUT), load(Path("expected")))


@pytest.mark.parametrize("flags", [[], ["--scale-rule", "amax"], ["--skip", "*.2.*"]])
def test_resume_starts_again_after_a_change(with_fault, flags):
    small_model(IN)
    interrupt_after_one_shard(with_fault)
    if not flags:
        shard = IN / "model-00001-of-00003.safetensors"
        shard.write_bytes(shard.read_bytes()[:-2] + b"\0\x40")
    assert "starting again" in run(*QUANTIZE, "--resume", *flags).stderr
    run("quantize", IN, "expected", *QUANTIZE[3:], *flags)
    assert snapshot(OUT) == snapshot(Path("expected"))


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_resume_writes_a_damaged_shard_again(with_fault, finished, damage):
    interrupt_after_one_shard(with_fault)
    content = (STAGING / "0").read_bytes()
    (STAGING / "0").write_bytes(content[:-9] + (b"" if damage == "cut" else bytes(9)))
    run(*QUANTIZE, "--resume")
    assert snapshot(OUT) == finished


@contextlib.contextmanager
def paused(injector, step, *arguments):
    """Holds a run at that change to the disk for the length of the block. It must then fail."""
    environment = injector(int(signal.SIGSTOP), step)
    process = subprocess.Popen(
        [COMMAND, *arguments], env=environment, stderr=subprocess.PIPE, text=True
    )
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    messages = []
    try:
        yield messages
    finally:
        process.send_signal(signal.SIGCONT)
        messages.append(process.communicate()[1])
    assert process.returncode == 1


def test_a_run_that_finishes_before_the_lock_is_not_replaced(injector):
    small_model(IN)
    with paused(injector, 1, *QUANTIZE) as messages:
        run(*QUANTIZE[:-1], "mxfp8")
        other = snapshot(OUT)
    assert "add --force" in messages[0]
    assert snapshot(OUT) == other


@pytest.mark.parametrize(("out", "file"), [("out", "out/config.json"), ("o.safetensors",) * 2])
def test_a_file_that_is_saved_at_out_meanwhile_is_kept(injector, out, file):
    small_model(IN)
    with paused(injector, 6, "quantize", IN, out, "--format", "nvfp4") as messages:
        Path(file).write_text("another program's")
    assert "add --force" in messages[0]
    assert Path(file).read_text() == "another program's"


@pytest.mark.parametrize(
    "name", ["model-00003-of-00003.safetensors", "config.json", "tokenizer.json"]
)
def test_an_input_that_changes_meanwhile_stops_the_run(injector, name):
    file = small_model(IN) / name
    with paused(injector, 6, *QUANTIZE) as messages:
        before = file.stat()
        file.write_bytes(file.read_bytes()[:-1] + b" ")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{file}: changed during the run" in messages[0]
    assert not (OUT / "config.json").exists()


def test_what_is_not_a_runs_own_stays_in_the_staging_folder():
    OUT.mkdir()
    source = snapshot(small_model(STAGING))
    assert "unfinished output" in refusal("quantize", STAGING, OUT, "--format", "nvfp4", "--force")
    assert snapshot(STAGING) == source


def test_side_files_count_against_the_free_space():
    (small_model(IN) / "data.tar").touch()
    os.truncate(IN / "data.tar", 2 * shutil.disk_usage(".").total)  # a hole
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22,) * 2)  # noqa: E731
    assert "but the disk has" in refusal(*QUANTIZE, preexec_fn=limit)
    assert not OUT.exists()


@pytest.mark.parametrize("locked", ["out", "out/1_Pooling"])
def test_a_folder_that_cannot_be_written_is_found_first(locked):
    (small_model(IN) / "1_Pooling").mkdir()
    (IN / "1_Pooling/config.json").write_text("{}")
    run(*QUANTIZE)
    shutil.copy(COMMAND, "mxcvt")  # where another user can reach it
    for path in [Path(), *Path().rglob("*")]:
        path.chmod(0o777)
    Path(locked).chmod(0o555)
    before = snapshot(OUT)
    nobody = {"user": 65534} if os.geteuid() == 0 else {}
    message = refusal(*QUANTIZE, "--force", executable="./mxcvt", **nobody)
    assert f"{locked}: cannot write: Permission denied" in message
    assert snapshot(OUT) == before


def test_threads_that_cannot_start(with_fault, finished):
    assert with_fault("threads", 0, *QUANTIZE, "--threads", "4").returncode == 0
    assert snapshot(OUT) == finished


def test_a_limit_on_file_size_leaves_nothing():
    small_model(IN)
    message = refusal(
        *QUANTIZE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    )
    assert "out/model-00001-of-00003.safetensors: cannot write: File too large" in message
    assert not OUT.exists()


def test_force_replaces_the_checkpoint_and_nothing_else(finished):
    small_model(OUT, shards=2)
    (OUT / "notes.txt").write_text("mine")
    before = snapshot(OUT)
    for flags in ([], ["--resume"]):
        assert "add --force" in refusal(*QUANTIZE, *flags)
    assert snapshot(OUT) == before
    run(*QUANTIZE, "--force")
    assert snapshot(OUT) == finished | {"notes.txt": b"mine"}


def test_the_input_is_never_the_output():
    small_model(IN, shards=1)
    file, source = IN / "model.safetensors", snapshot(IN)
    Path("soft").symlink_to(file)
    Path("hard").hardlink_to(file)
    Path("alias").symlink_to(IN)
    Path("links").mkdir()
    for name in ("model.safetensors", "config.json"):
        Path("links", name).symlink_to(Path("..", IN, name))
    for pair in [
        (file, file),
        (file, "soft"),
        (file, "hard"),
        (IN, file),
        (IN, "in/."),
        (IN, "alias"),
        (IN, "in/out"),
        (IN, "alias/new.safetensors"),
        ("links", IN),
    ]:
        assert "is the input" in refusal("quantize", *pair, "--format", "mxfp8", "--force")
    assert snapshot(IN) == source


def test_two_runs_do_not_share_an_output():
    small_model(IN)
    STAGING.mkdir(parents=True)
    holder = os.open(STAGING, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    assert "another mxcvt" in refusal(*QUANTIZE, "--force")
    os.close(holder)


def test_a_flush_that_fails_in_the_background(with_fault):
    """The system reports it once, so the last flush succeeds."""
    big = torch.zeros(4096, 16384, dtype=torch.bfloat16)  # a batch of its own
    save_folder(IN, {"model.layers.0.mlp.up_proj.weight": big})
    result = with_fault("flush", 0, *QUANTIZE)
    assert result.returncode == 1
    assert "cannot write: Input/output error" in result.stderr
    assert not (OUT / "config.json").exists()
