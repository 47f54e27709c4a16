"""Language models of transformers with one block, and a tokenizer of the words w0 to w49."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers


def tiny_model(kind, **settings):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 96,
        "moe_intermediate_size": 32,
        "head_dim": 16,
    }
    counts = {"num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": 50, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(kind, **sizes | counts | tokens | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_tokenizer(folder):
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(50)}, "w1"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="w0")
    tokenizer.save_pretrained(folder)


def save_text(path, words):
    numbers = torch.randint(2, 50, (words,), generator=torch.Generator().manual_seed(0))
    Path(path).write_text(" ".join(f"w{number}" for number in numbers.tolist()))
