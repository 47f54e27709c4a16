"""A checkpoint that the user names, before any of it is loaded."""

from pathlib import Path

from .._command import report_of
from .._library import Error


def _download(name: str) -> Path:
    missing = f"{name}: no such file or folder"
    if name.count("/") > 1 or Path(name).suffix.lower() in (".gguf", ".safetensors"):
        raise Error(missing)
    import huggingface_hub

    wanted = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]
    try:
        folder = huggingface_hub.snapshot_download(
            name, allow_patterns=wanted, ignore_patterns=["*/*", "consolidated*"]
        )
    except (ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise Error(f"{missing}, and the Hub gave no such model ({cause})") from None
    return Path(folder)


class Checkpoint:
    """Making one checks that the command can read it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = Path(name) if Path(name).exists() else _download(name)
        info = report_of("info", self.path)
        self.layout: str = info["layout"]
        self.size: int = info["bytes"]
        self.is_gguf = self.layout == "gguf"
        self.has_config = (self.path / "config.json").is_file()
