"""Saves a tiny tokenizer with transformers, and then changes its files as people and time do."""

import json
import random
import string
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from drawn_case import draw_some, update_json

WORDS = ["the", "The", "cat", "Cat", "sat", "on", "mat", "zoë", "zoe", "query", "where", "東"]
PIECES = [*WORDS, "東京", ":", "?", "Zoë", "<extra>", "[SEP]", "</s>", "<mask>", " ", "\n", "ﬁ"]
LETTERS = [*string.ascii_lowercase, ":", "?"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]

CLASSES = {
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "mpnet": "MPNetTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "camembert": "CamembertTokenizer",
}

SETTINGS: dict[str, list[Any]] = {
    "model_max_length": [9, 14, 10**30],
    "padding_side": ["left", "right"],
    "model_input_names": [
        ["input_ids", "attention_mask"],
        ["input_ids", "token_type_ids", "attention_mask"],
    ],
    "do_lower_case": [True, False],
    "strip_accents": [True, False, None],
    "tokenize_chinese_chars": [True, False],
    "add_prefix_space": [True, True, False],
    "pad_token": ["cat"],
    "extra_special_tokens": [["<extra>"]],
}

RARE_SETTINGS: dict[str, list[Any]] = {
    "truncation_side": ["left", "right"],
    "split_special_tokens": [True, False],
    "tokenizer_class": ["PreTrainedTokenizerFast", "TokenizersBackend", *CLASSES.values()],
    "trim_offsets": [False],
    "add_bos_token": [True],
    "add_eos_token": [False],
    "sep_token": ["mat"],
    "cls_token": ["mat"],
    "unk_token": ["mat"],
    "never_split": [["東京"]],
    "do_basic_tokenize": [False],
    "max_len": [8],
    "max_length": [8],
    "pad_to_multiple_of": [8],
    "pad_token_type_id": [1],
    "a_key_of_our_own": [1],
}


def draw_text(rng: random.Random) -> str:
    words = rng.choices(PIECES, k=rng.choice([1, 3, 5, 12]))
    return rng.choice(["", "", " "]) + " ".join(["cat", *words]) + rng.choice(["", "", " "])


def number(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def make_vocabulary(rng: random.Random, model_type: str) -> dict[str, Any]:
    word_pieces = [*WORDS, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    if model_type == "mpnet":
        return {"vocab": number([*ROBERTA_TOKENS, "[UNK]", *word_pieces])}
    if model_type == "roberta":
        merges = [("c", "a"), ("ca", "t"), ("Ġ", "cat"), ("Ġ", "t"), ("a", "t")]
        alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
        joined = ["".join(pair) for pair in merges]
        return {"vocab": number([*ROBERTA_TOKENS, *alphabet, *joined]), "merges": merges}
    if model_type in ("bert", "distilbert"):
        specials = rng.sample(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], 5)
        return {"vocab": number([*specials, *word_pieces])}
    pieces = ["▁", *(f"▁{word}" for word in WORDS), *LETTERS, "cat", "mat"]
    scored = [(piece, -1 - rng.random()) for piece in pieces]
    return {"vocab": [(token, 0.0) for token in ROBERTA_TOKENS] + scored}


def age_files(rng: random.Random, folder: Path, model_type: str) -> list[str]:
    """Leaves the files as older releases, or other tools, wrote them."""
    path = folder / "tokenizer.json"
    config_path = folder / "tokenizer_config.json"
    saved = tokenizers.Tokenizer.from_file(str(path))
    chances = {"metaspace": 0.4, "padded": 0.15, "cut": 0.15, "no class": 0.1, "vocab.txt": 0.15}
    chances |= {"decoder": 0.3, "token map": 0.2, "lower case": 0.05}
    changes = [change for change, chance in chances.items() if rng.random() < chance]
    if "metaspace" in changes and model_type in ("xlm-roberta", "camembert"):
        saved.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    if "lower case" in changes:
        saved.normalizer = tokenizers.normalizers.Lowercase()
    if "padded" in changes:
        saved.enable_padding(direction=rng.choice(["left", "right"]), length=12)
        update_json(config_path, {}, without=("padding_side",))
    if "cut" in changes:
        saved.enable_truncation(6)
    saved.save(str(path))
    if "no class" in changes:
        update_json(config_path, {}, without=("tokenizer_class",))
    added = json.loads(path.read_text())["added_tokens"]
    if "decoder" in changes:
        update_json(config_path, {"added_tokens_decoder": {x.pop("id"): x for x in added}})
    if "token map" in changes:
        roles = draw_some(rng, {"sep_token": ["on"], "pad_token": ["sat"]}, 0.5)
        update_json(folder / "special_tokens_map.json", roles)
    if "vocab.txt" in changes and isinstance(saved.model, tokenizers.models.WordPiece):
        saved.model.save(str(folder))
        path.unlink()
    return changes


def make_tokenizer(rng: random.Random, model_type: str) -> Any:
    tokenizer_class = getattr(transformers, CLASSES[model_type])
    tokenizer = tokenizer_class(**make_vocabulary(rng, model_type), model_max_length=24)
    if rng.random() < 0.2:
        flags = {flag: rng.random() < 0.5 for flag in ("lstrip", "rstrip", "normalized")}
        tokenizer.add_tokens([tokenizers.AddedToken(rng.choice(["Zoë", "<extra>"]), **flags)])
    return tokenizer


def change_tokenizer(rng: random.Random, folder: Path, model_type: str) -> dict[str, Any]:
    changes = age_files(rng, folder, model_type)
    settings = draw_some(rng, SETTINGS, 0.15) | draw_some(rng, RARE_SETTINGS, 0.03)
    update_json(folder / "tokenizer_config.json", settings)
    return {"tokenizer files": changes, "tokenizer_config.json": settings}
