"""What a model's config says of it, which is known before its weights are even downloaded."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import nn

from .._hub import check_name
from .._library import Error


def _outline(name: str, trust_remote_code: bool) -> tuple[Any, Any]:
    config: Any = transformers.AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    named = getattr(transformers, (config.architectures or [""])[0], None)
    if trust_remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        named = None
    if named and not isinstance(config, named.config_class):  # it is one part of a composite
        config = named.config_class.from_pretrained(name)
    with torch.device("meta"):
        if named:
            return config, named(copy.deepcopy(config))
        auto: Any = transformers.AutoModelForCausalLM
        model = auto.from_config(copy.deepcopy(config), trust_remote_code=trust_remote_code)
    return (config if isinstance(config, model.config_class) else model.config), model


class Architecture:
    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        check_name(name)
        self.name, self.trust_remote_code = name, trust_remote_code
        # The second is the model without any values.
        self.config, self.outline = _outline(name, trust_remote_code)
        if self.outline.main_input_name != "input_ids":
            raise Error(
                f"{name} does not read text; to calibrate it, load it yourself, and run it inside "
                "mxcvt.calibrate.collect()"
            )
        self.predicts_text = self.outline.can_generate() and not self.config.is_encoder_decoder

    def load_tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(
            self.name, trust_remote_code=self.trust_remote_code
        )

    def unquantized_config(self) -> Any:
        config = copy.deepcopy(self.config)
        for part in (config, config.get_text_config()):
            for key in ("quantization_config", "compression_config"):
                vars(part).pop(key, None)
        return config


def find_parts(model: Any) -> dict[str, nn.Module]:
    """The modules that are loaded one at a time: the blocks, the embeddings of tokens, and the
    head. What lies outside them is small."""
    head = model.get_output_embeddings()
    vocabulary = getattr(model.config.get_text_config(), "vocab_size", 0)

    def below(prefix: str, module: nn.Module) -> Iterator[tuple[nn.Module, str]]:
        for name, child in module.named_children():
            is_list = isinstance(child, nn.ModuleList | nn.ModuleDict)
            is_block = isinstance(module, nn.ModuleList) and not is_list and [*child.children()]
            is_table = isinstance(child, nn.Embedding) and child.num_embeddings >= vocabulary
            if is_block or is_table or child is head:
                yield child, prefix + name
            else:
                yield from below(f"{prefix}{name}.", child)

    first_names = dict(reversed([*below("", model)]))  # a module may be in several places
    return {name: module for module, name in reversed(first_names.items())}


def is_block(model: Any, part: nn.Module) -> bool:
    return not isinstance(part, nn.Embedding) and part is not model.get_output_embeddings()
