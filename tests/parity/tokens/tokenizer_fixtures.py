"""Writes tests/data/tokenizers: small tokenizers, with the libraries' answers in cases.jsonl.

With the argument "classes", it writes only that subfolder.
"""

import json
import math
import shutil
import struct
import sys
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

from tokenizer_cases import CHARSMAP, CORPUS, Case, backend_of, encode, make_cases
from tokenizer_classes import load_reference, make_folders, write_folder
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

ROOT = Path(__file__).parents[2] / "data" / "tokenizers"
BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", AddedToken("<mask>", lstrip=True)]
# scripts/parity --tokenizers checks these and the other folders of tokenizer_classes.py.
CLASS_FIXTURES = [
    *["modernbert", "qwen3", "qwen2_vocab", "tekken", "smollm", "clip_vocab", "llama2"],
    *["llama2_model", "mistral_model", "gemma3_model", "gemma3_lacking_a_byte", "siglip2"],
    *["deberta", "deberta_model", "unigram_bytes", "siglip", "xlm_roberta_model"],
]
CLASS_TEXTS = [
    "<s>a</s> b <|endoftext|> <tag> c<bos>  d\n\ne <0x41> ▁f",
    "ΟΔΟΣ. ΑΣ'Α Σ ｶﾞｶ…x a.m. </s>",
]
EDGE_TEXTS = [
    "",
    " \t ",
    "\x01™\x1eg ª\u0301 e\u0301\r\nﬁ",
    "İ a\u0301\u0323 \u1112\u1161\u11ab 가\u11a7 \u0958\0 东京👨\u200d👩",
    "a  <mask>  [MASK]<tag>  <tag>> Sea Level lamp lamps _lamp",
    " ".join("-" * count + "0" * count for count in range(1, 14)),
    "she'll  pay $1,207--½ \n\n aaaaa " + "n" * 101,
    # Unicode added or reclassified these lately, and the library's parts differ on them.
    "a\u061db\u0890c\u1885d\u2e43e\u166df\u1c89g\ua7cbh\U00010d40i\U000111c9j\U0001e4d0k\u32ff",
    "ª\u0897 e\u0345\u1ac3 \U00011935\U00011930 \U0001f16c a\U0001171eb \U000113d1ª\u0301",
]


def compile_charsmap(replacements: dict[str, str]) -> bytes:
    """Lay the keys out as SentencePiece's double array, in which label 0 leads to a value."""
    texts = b"".join(text.encode() + b"\0" for text in replacements.values())
    keys = {key.encode() + b"\0": text.encode() + b"\0" for key, text in replacements.items()}
    units = {0: 0}
    bases = {0}

    def place(position: int, prefix: bytes) -> None:
        labels = sorted({key[len(prefix)] for key in keys if key.startswith(prefix)})
        free = (x for x in range(512) if all(x ^ label not in units for label in labels))
        base = next(x for x in free if x not in bases)
        bases.add(base)
        units[position] |= (position ^ base) << 10 | (0 in labels) << 8
        units.update({base ^ label: label for label in labels})
        for label in labels:
            if label == 0:
                units[base] = 1 << 31 | texts.index(keys[prefix + b"\0"])
            else:
                place(base ^ label, prefix + bytes([label]))

    place(0, b"")
    return struct.pack("<513I", 4 * 512, *(units.get(i, 0) for i in range(512))) + texts


def assemble(model: Any, normalizers: list[Any], splitters: list[Any]) -> Tokenizer:
    tokenizer = Tokenizer(model)
    if normalizers:
        tokenizer.normalizer = norm.Sequence(normalizers) if normalizers[1:] else normalizers[0]
    if splitters:
        tokenizer.pre_tokenizer = pre.Sequence(splitters) if splitters[1:] else splitters[0]
    return tokenizer


def wordpiece(normalizers: list[Any], splitters: list[Any]) -> Tokenizer:
    tokenizer = assemble(models.WordPiece(unk_token="[UNK]"), normalizers, splitters)
    trainer = trainers.WordPieceTrainer(
        vocab_size=360, special_tokens=BERT_TOKENS, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def bpe(normalizers: list[Any], splitters: list[Any], **options: Any) -> Tokenizer:
    """It is byte-level unless it has an unknown token."""
    tokenizer = assemble(models.BPE(**options), normalizers, splitters)
    alphabet = [] if "unk_token" in options else pre.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=340,
        special_tokens=ROBERTA_TOKENS,
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def unigram(normalizers: list[Any], splitters: list[Any]) -> Tokenizer:
    text = "▁".join(CORPUS).replace(" ", "▁")
    counts = Counter(text[i : i + length] for length in (1, 2, 3) for i in range(len(text)))
    pieces = [(piece, math.log(count / len(text))) for piece, count in counts.most_common(300)]
    vocabulary = [(str(token), 0.0) for token in ROBERTA_TOKENS] + pieces
    tokenizer = assemble(models.Unigram(vocabulary, unk_id=3), normalizers, splitters)
    tokenizer.add_special_tokens(ROBERTA_TOKENS)
    tokenizer.post_processor = template("<s> $A </s>", "<s> $A </s> </s> $B </s>")
    return tokenizer


def template(single: str, pair: str) -> Any:
    return processors.TemplateProcessing(single, pair, [("<s>", 0), ("</s>", 2)])


def make_tokenizers() -> dict[str, Tokenizer]:
    words = r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|\s*[\r\n]+|\s+(?!\S)|\s+"
    made = {
        "bert": wordpiece([norm.BertNormalizer()], [pre.BertPreTokenizer()]),
        "added": wordpiece(
            [norm.NFKD(), norm.StripAccents(), norm.Lowercase()], [pre.Whitespace()]
        ),
        "merged_delimiters": wordpiece(
            [norm.NFC(), norm.Replace("''", '"')],
            [
                pre.Split(" ", "merged_with_next"),
                pre.Punctuation("merged_with_previous"),
                pre.Digits(individual_digits=False),
            ],
        ),
        "roberta": bpe([], [pre.ByteLevel(add_prefix_space=False)]),
        "prefix_space": bpe([norm.NFD()], [pre.Digits(True), pre.ByteLevel(add_prefix_space=True)]),
        "split_bytes": bpe(
            [],
            [pre.Split(Regex(words), "isolated"), pre.ByteLevel(False, use_regex=False)],
            ignore_merges=True,
        ),
        "unknown_bpe": bpe([], [pre.Split(Regex(r"\w+"), "removed", True)], unk_token="<unk>"),
        "fused_bpe": bpe(
            [norm.Strip(), norm.Prepend("▁"), norm.Replace(" ", "▁")],
            [pre.Punctuation("contiguous")],
            unk_token="<unk>",
            fuse_unk=True,
        ),
        "xlm_roberta": unigram(
            [norm.Precompiled(compile_charsmap(CHARSMAP))], [pre.WhitespaceSplit(), pre.Metaspace()]
        ),
        "metaspace_first": unigram(
            [norm.NFKC(), norm.Strip(left=False), norm.Replace(Regex(" {2,}|^-"), " ")],
            [pre.Metaspace(prepend_scheme="first", split=False)],
        ),
    }
    made["added"].add_tokens(
        [
            AddedToken("Sea Level", normalized=True),
            AddedToken("lamp", single_word=True),
            AddedToken("<tag>", rstrip=True, normalized=False),
            AddedToken("<tag>>", lstrip=True, rstrip=True, normalized=False),
            AddedToken("<mask>", lstrip=True, normalized=True),
        ]
    )
    made["roberta"].post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), add_prefix_space=False
    )
    made["prefix_space"].post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=True), template("$A:1 </s>", "$B:2 </s>:1 $A <s>")]
    )
    return made


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def make_fixture_cases(folder: Path) -> list[Case]:
    cases: list[Case] = [{"first": text, "second": None, "max": None} for text in EDGE_TEXTS]
    cases += make_cases(16, max_word_count=6, long_count=8, seed=zlib.crc32(folder.name.encode()))
    for first, second in [(40, 30), (30, 40), (30, 30), (1, 40), (40, 0)]:
        cases += [{"first": "a " * first, "second": "I " * second, "max": x} for x in (10, 11)]
    return cases


def write_cases(folder: Path, tokenizer: Any, cases: list[Case]) -> None:
    with (folder / "cases.jsonl").open("w") as file:
        for case in cases:
            rows = encode(tokenizer, case)
            is_truncated = len(rows) < len(encode(tokenizer, {**case, "max": None}))
            answer = {**case, "is_truncated": is_truncated, "tokens": rows}
            print(json.dumps(answer, separators=(",", ":")), file=file)


def write_transformers_folder(name: str, files: dict[str, Any]) -> None:
    folder = ROOT / name
    write_folder(folder, files)
    write_cases(
        folder, backend_of(AutoTokenizer.from_pretrained(folder)), make_fixture_cases(folder)
    )


def write_class_folders() -> None:
    shutil.rmtree(ROOT / "classes", ignore_errors=True)
    folders = make_folders()
    for name in CLASS_FIXTURES:
        folder = ROOT / "classes" / name
        write_folder(folder, folders[name])
        tokenizer = load_reference(folder)
        texts = EDGE_TEXTS[:5] + CLASS_TEXTS
        cases: list[Case] = [{"first": text, "second": None, "max": None} for text in texts]
        cases += make_cases(8, max_word_count=4, long_count=8, seed=0)
        cases += [{"first": CORPUS[0], "second": None, "max": 7}]
        if not tokenizer.is_fast:
            cases = [{**case, "second": None} for case in cases]
        write_cases(folder, backend_of(tokenizer), cases)
        traits = {
            "pads_left": tokenizer.padding_side == "left",
            "padding_id": -1 if tokenizer.pad_token_id is None else tokenizer.pad_token_id,
            "gives_token_types": "token_type_ids" in tokenizer("a"),
            "gives_mask": "attention_mask" in tokenizer("a"),
        }
        write_json(folder / "traits.json", traits)


def write_transformers_folders(bert: Tokenizer, roberta: Tokenizer) -> None:
    tokens = [bert.id_to_token(i) for i in range(bert.get_vocab_size())]
    mpnet_tokens = [*map(str, ROBERTA_TOKENS), *tokens]
    tag = {"content": "<tag>", "rstrip": True, "normalized": False, "special": True}
    folders: dict[str, dict[str, Any]] = {
        "vocab_bert": {
            "vocab.txt": "\n".join(tokens) + "\n",
            "config.json": {"model_type": "bert"},
            "tokenizer_config.json": {"do_lower_case": False, "strip_accents": True, "max_len": 64},
            "special_tokens_map.json": {"additional_special_tokens": ["<tag>"]},
            "added_tokens.json": {"lamps": len(tokens) + 1, "sea level": len(tokens)},
        },
        "vocab_mpnet": {
            "vocab.txt": "\n".join(mpnet_tokens) + "\n",
            "tokenizer_config.json": {
                "tokenizer_class": "MPNetTokenizer",
                "tokenize_chinese_chars": False,
                "model_max_length": 10**30,
            },
        },
        "overridden_bert": {
            "tokenizer.json": json.loads(bert.to_str()),
            "tokenizer_config.json": {
                "tokenizer_class": "BertTokenizer",
                "do_lower_case": False,
                "model_max_length": 512,
                "added_tokens_decoder": {len(tokens): tag},
            },
        },
        "overridden_roberta": {
            "tokenizer.json": json.loads(roberta.to_str()),
            "config.json": {"model_type": "roberta"},
            "tokenizer_config.json": {"add_prefix_space": True},
        },
    }
    for name, files in folders.items():
        write_transformers_folder(name, files)


def write_other_folders() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    made = make_tokenizers()
    for name, tokenizer in made.items():
        write_json(ROOT / name / "tokenizer.json", json.loads(tokenizer.to_str()))
    (ROOT / "sample.txt").write_text(" ".join(EDGE_TEXTS))
    write_transformers_folders(made["bert"], made["roberta"])
    for name in made:
        tokenizer = Tokenizer.from_file(str(ROOT / name / "tokenizer.json"))
        write_cases(ROOT / name, tokenizer, make_fixture_cases(ROOT / name))


if __name__ == "__main__":
    if sys.argv[1:] != ["classes"]:
        write_other_folders()
    write_class_folders()
