"""A checkpoint that the user names, before any of it is loaded."""

from .._command import report_of
from .._hub import find_model
from .._library import Error


class UnreadableError(Error):
    """The command does not read these weights, although transformers may."""


class Checkpoint:
    """Making one checks that the command can read it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = find_model(
            name,
            allow_patterns=["*.safetensors", "*.json"],
            ignore_patterns=["*/*", "consolidated*"],
        )
        try:
            info = report_of("info", self.path)
        except Error as error:
            raise UnreadableError(str(error)) from None
        self.layout: str = info["layout"]
        self.size: int = info["bytes"]
        self.is_gguf = self.layout == "gguf"
        self.has_config = (self.path / "config.json").is_file()
