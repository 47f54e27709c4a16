import fcntl
import itertools
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from command import COMMAND, refusal, run, small_model, snapshot

QUANTIZE = ["quantize", "in", "out", "--format", "nvfp4"]
IN, OUT, STAGING = Path("in"), Path("out"), Path("out/mxcvt-partial")


@pytest.fixture(scope="module")
def with_fault(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(
        [
            "cc",
            "-D_GNU_SOURCE",
            "-shared",
            "-fPIC",
            Path(__file__).with_name("faults.c"),
            "-o",
            library,
            "-ldl",
        ],
        check=True,
    )

    def run_with(fault, step, *arguments):
        """None if the command ended before that step."""
        environment = os.environ | {
            "LD_PRELOAD": str(library),
            "FAULT": str(fault),
            "FAULT_AT": str(step),
        }
        result = subprocess.run(
            [COMMAND, *arguments],
            env=environment,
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


@pytest.mark.parametrize("fault", [int(signal.SIGKILL), int(signal.SIGINT), "full"])
@pytest.mark.parametrize("replacing", [False, True])
def test_a_fault_at_every_step(with_fault, finished, fault, replacing):
    source, flags = snapshot(IN), ["--force"] if replacing else []
    for step in itertools.count(1):
        shutil.rmtree(OUT, ignore_errors=True)
        if replacing:
            shutil.copytree(IN, OUT)
        result = with_fault(fault, step, *QUANTIZE, *flags)
        if result is None:
            break
        assert snapshot(IN) == source
        if (OUT / "config.json").exists():
            assert visible(OUT) in (finished, source), step
        if visible(OUT) != finished or (STAGING / "publishing").exists():
            assert result.returncode == (1 if fault == "full" else -fault), result.stderr
            run(*QUANTIZE, "--resume", *flags)
            assert snapshot(OUT) == finished, step
        run("info", OUT)
    assert step > 25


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


def interrupt_after_one_shard(with_fault):
    for step in itertools.count(1):
        shutil.rmtree(OUT, ignore_errors=True)
        with_fault(int(signal.SIGKILL), step, *QUANTIZE)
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
