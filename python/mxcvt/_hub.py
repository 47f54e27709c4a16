"""Models that are named by a path, or by their name on the Hugging Face Hub."""

import os
import re
from pathlib import Path
from typing import Any

from ._library import Error


def check_name(name: str) -> None:
    """A mistake in a path must not be taken for a name on the Hub."""
    is_path = name.count("/") > 1 or Path(name).suffix.lower() in (".gguf", ".safetensors")
    if is_path and not Path(name).exists():
        raise Error(f"{name}: no such file or folder")


def find_model(name: str, **download: Any) -> Path:
    """A path that exists comes first. Otherwise the keywords go to snapshot_download()."""
    check_name(name)
    if Path(name).exists():
        return Path(name)
    try:
        import huggingface_hub
    except ModuleNotFoundError:
        raise Error(
            f"{name}: no such file or folder; if it is on the Hub, pip install huggingface_hub"
        ) from None
    try:
        return Path(huggingface_hub.snapshot_download(name, **download))
    except (ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise Error(
            f"{name}: no such file or folder, and the Hub gave no such model ({cause})"
        ) from None


def public_name(name: str) -> str:
    """Statistics and cards are published, so they name a file or a folder without its path."""
    if Path(name).exists():
        path = Path(os.path.abspath(name))  # noqa: PTH100, since resolve() follows links
        cached = re.search(r"models--([^/]+?)--([^/]+)/snapshots/[^/]+$", path.as_posix())
        name = "/".join(cached.groups()) if cached else path.name
    return name.encode(errors="replace").decode()
