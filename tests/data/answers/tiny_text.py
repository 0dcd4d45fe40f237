"""What the scripts in this folder share. It works with transformers 4 and 5."""

import json
import string
from pathlib import Path
from typing import Any

import transformers
from torch import nn

HERE = Path(__file__).parent
MODELS = HERE / "models"
MAX_TOKEN_COUNT = 24

WORDS = ["I", "loved", "it", "It", "the", "The", "film", "was", "slow", "Zoë", "東", ",", ".", "?"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "This", "example", "is"]
VOCABULARY += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
TEXTS = ["I loved it", "the film was slow, " * 9, 'Zoë left 東京 🙂 "Lisbon".', "it"]

Case = dict[str, Any]


def randomise(model: nn.Module) -> Any:
    for name, tensor in model.named_parameters():
        tensor.data.normal_(1 if "norm.weight" in name.lower() else 0, 0.4)
    return model.eval()


def make_bert(head: str, **options: Any) -> Any:
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8, "max_position_embeddings": 32, "vocab_size": len(VOCABULARY)}
    config = transformers.BertConfig(**sizes | options)
    return randomise(getattr(transformers, f"Bert{head}")(config))


def write_cases(name: str, cases: list[Case]) -> None:
    lines = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    (HERE / name).write_text(f"[\n{lines}\n]\n", encoding="utf-8")
