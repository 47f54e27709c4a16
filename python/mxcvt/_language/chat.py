"""Conversations, as the text that a model sees of them."""

from typing import Any, TypeGuard

from .._library import Error

# ShareGPT's names for roles.
ROLES = {
    "human": "user",
    "observation": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "function_call"), "assistant"),
}


class RefusedError(Error):
    """By a chat template, of one conversation."""


def is_conversation(value: object) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and (turn.get("role") or turn.get("from")) for turn in value
    )


def _text_of(content: Any) -> str:
    """It may be a list of parts, of which some are images."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    return str((content.get("text") if isinstance(content, dict) else content) or "")


def _as_message(turn: dict[str, Any]) -> dict[str, Any]:
    """A table gives each turn the keys of all, and a template takes a null one for present."""
    given = {key: value for key, value in turn.items() if value is not None}
    role = str(given.get("role") or given["from"]).lower()
    content = _text_of(given.get("content", given.get("value")))
    return given | {"role": ROLES.get(role, role), "content": content}


def count_characters(turns: list[dict[str, Any]]) -> int:
    return sum(len(_as_message(turn)["content"]) for turn in turns)


def render(tokenizer: Any, turns: list[dict[str, Any]]) -> str:
    if not tokenizer.chat_template:
        raise Error(
            "the model has no chat template for these conversations; give --text plain text"
        )
    try:
        return str(tokenizer.apply_chat_template([*map(_as_message, turns)], tokenize=False))
    except Exception as error:  # a template is a program, and may raise anything
        raise RefusedError(str(error).partition("\n")[0]) from None
