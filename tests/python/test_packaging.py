"""The package as users get it."""

import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mxcvt

ROOT = Path(__file__).resolve().parents[2]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_torch_extension(tmp_path):
    environment = os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    output = output_of(sys.executable, ROOT / "examples/torch_extension/run.py", env=environment)
    assert output.endswith("same bytes as mxcvt.quantize: True\n")


def test_a_cmake_project_against_the_package():
    prefix = f"-DCMAKE_PREFIX_PATH={mxcvt.get_library_dir()}/cmake"
    output_of("cmake", "-G", "Ninja", "-S", ROOT / "examples/embedding_table", "-B", ".", prefix)
    output_of("ninja")
    assert output_of("./embedding_table") == "tokens 907 3 907: 3 4 3\n"
    assert mxcvt.get_library_dir() in output_of("ldd", "embedding_table")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="an sdist is made from a git checkout")
def test_a_wheel_from_the_sdist_in_a_new_environment():
    """It holds what is committed."""
    output_of(
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        "--outdir",
        "dist",
        ROOT,
    )
    (wheel,) = Path("dist").glob("*.whl")
    assert wheel.name.endswith(f"-cp310-abi3-linux_{platform.machine()}.whl")
    assert "mxcvt/lib/libmxcvt.so" in zipfile.ZipFile(wheel).namelist()  # as auditwheel needs
    output_of(sys.executable, "-m", "venv", "venv")
    output_of("venv/bin/pip", "install", wheel)
    check = """
import os, numpy, mxcvt
assert os.path.exists(mxcvt.get_include() + "/mxcvt.h") and "venv" in mxcvt.get_library_dir()
print(mxcvt.dequantize(mxcvt.quantize(numpy.float32([0.4, -1.6, 5.5]), "mxfp4")).tolist())
"""
    assert output_of("venv/bin/python", "-c", check) == "[0.5, -1.5, 6.0]\n"
    assert output_of("venv/bin/mxcvt", "--version") == f"mxcvt {mxcvt.__version__}\n"
    for binary in ["venv/bin/mxcvt", *Path("venv").rglob("libmxcvt.so")]:
        needed = re.findall(r"NEEDED.*\[(.*?)[.-]", output_of("readelf", "-d", binary))
        assert set(needed) <= {"libc", "libm", "libpthread", "ld"}
