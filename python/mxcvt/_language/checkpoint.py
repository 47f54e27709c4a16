"""A checkpoint that the user names, before any of it is loaded."""

from pathlib import Path

from .._command import report_of
from .._library import Error


def check_name(name: str) -> None:
    """A mistake in a path must not be taken for a name on the Hub."""
    is_path = name.count("/") > 1 or Path(name).suffix.lower() in (".gguf", ".safetensors")
    if is_path and not Path(name).exists():
        raise Error(f"{name}: no such file or folder")


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            name,
            allow_patterns=["*.safetensors", "*.json"],
            ignore_patterns=["*/*", "consolidated*"],
        )
    except (ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise Error(
            f"{name}: no such file or folder, and the Hub gave no such model ({cause})"
        ) from None
    return Path(folder)


class UnreadableError(Error):
    """The command does not read these weights, although transformers may."""


class Checkpoint:
    """Making one checks that the command can read it."""

    def __init__(self, name: str) -> None:
        check_name(name)
        self.name = name
        self.path = Path(name) if Path(name).exists() else _download(name)
        try:
            info = report_of("info", self.path)
        except Error as error:
            raise UnreadableError(str(error)) from None
        self.layout: str = info["layout"]
        self.size: int = info["bytes"]
        self.is_gguf = self.layout == "gguf"
        self.has_config = (self.path / "config.json").is_file()
