import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("command", "models", "samples")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def injector(tmp_path_factory):
    """Gives the environment in which a step of a program goes wrong, as faults.c describes."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).with_name("command") / "faults.c"
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", "-ldl"]
    subprocess.run(["cc", source, "-o", library, *flags], check=True)
    return lambda fault, step: (
        os.environ | {"LD_PRELOAD": str(library), "FAULT": str(fault), "FAULT_AT": str(step)}
    )
