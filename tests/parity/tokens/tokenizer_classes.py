"""Tiny folders for transformers' tokenizer classes, in the forms that people download."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizer_cases import CHARSMAP, CORPUS
from tokenizers import Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

Files = dict[str, Any]

END = "<|endoftext|>"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*|\p{{N}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def write_folder(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if isinstance(content, dict):
            content = json.dumps(content, ensure_ascii=False, separators=(",", ":")) + "\n"
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def train_sentencepiece(**options: Any) -> bytes:
    """A table of a few rules takes the place of NFKC's, which has 240 KB."""
    rules = {**CHARSMAP, "▁": " ", "ｶﾞ": "ガ", "ｶ": "カ"}
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as table:
        for pair in rules.items():
            print(*(" ".join(f"{ord(x):X}" for x in side) for side in pair), sep="\t", file=table)
        table.flush()
        if "normalization_rule_name" not in options:
            options["normalization_rule_tsv"] = table.name
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=model,
            vocab_size=460 if options.get("byte_fallback") else 220,
            hard_vocab_limit=False,
            character_coverage=0.98,
            minloglevel=2,
            num_threads=1,
            **options,
        )
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    proto.normalizer_spec.ClearField("normalization_rule_tsv")
    return bytes(proto.SerializeToString())


def train_bytes(specials: list[str], splitters: list[Any], **options: Any) -> Any:
    """Like some published vocabularies, this one lacks a few bytes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.Sequence(splitters) if splitters[1:] else splitters[0]
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=specials,
        initial_alphabet=[x for x in pre.ByteLevel.alphabet() if x not in "āĞ"],
        show_progress=False,
        **options,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def bare_vocabulary(tokenizer: Any) -> Files:
    model = json.loads(tokenizer.to_str())["model"]
    lines = ["#version: 0.2", *map(" ".join, model["merges"]), ""]
    return {"vocab.json": model["vocab"], "merges.txt": "\n".join(lines)}


def whole(tokenizer: Any) -> Files:
    return {"tokenizer.json": json.loads(tokenizer.to_str())}


def typed(model_type: str, name: str | None = None, **settings: Any) -> Files:
    stated = {"tokenizer_class": name} if name else {}
    return {"config.json": {"model_type": model_type}, "tokenizer_config.json": stated | settings}


def converted(files: Files) -> Files:
    """The tokenizer.json that transformers makes of the files."""
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), files)
        return whole(AutoTokenizer.from_pretrained(folder).backend_tokenizer)


def load_reference(folder: Path) -> Any:
    """AutoTokenizer's, but with the add_eos_token that version 4 follows for Llama and Gemma."""
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_text()) if path.exists() else {}
    has_class = str(config.get("tokenizer_class")).startswith(("Llama", "Gemma"))
    if has_class and config.get("add_eos_token") and (folder / "tokenizer.json").exists():
        adds_bos = config.get("add_bos_token", True)
        return AutoTokenizer.from_pretrained(folder, add_bos_token=adds_bos, add_eos_token=True)
    return AutoTokenizer.from_pretrained(folder)


def byte_level_folders() -> dict[str, Files]:
    plain = pre.ByteLevel(add_prefix_space=False)
    unsplit = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    gpt2 = train_bytes([END], [pre.Digits(True), plain])
    roberta = train_bytes(["<s>", "<pad>", "</s>", "<unk>", "<mask>"], [plain])
    clip = train_bytes(
        ["<|startoftext|>", END], [pre.Whitespace(), plain], end_of_word_suffix="</w>"
    )
    qwen = train_bytes([END], [pre.Split(Regex(LLAMA3_WORDS), "isolated"), unsplit])
    qwen.normalizer = norm.NFC()
    ending = processors.TemplateProcessing(f"$A {END}", f"$A $B {END}", [(END, 0)])
    qwen.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), ending])
    llama3 = train_bytes(["<s>"], [pre.Split(Regex(LLAMA3_WORDS), "isolated"), unsplit])
    llama3.model.ignore_merges = True
    llama3.post_processor = processors.TemplateProcessing(
        "<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)]
    )
    tekken = train_bytes(["<s>"], [pre.Split(Regex(TEKKEN_WORDS), "isolated"), unsplit])
    modernbert = train_bytes([], [plain])
    modernbert.normalizer = norm.NFC()
    modernbert.add_tokens([" " * count for count in (4, 3, 2)])
    modernbert.add_special_tokens(["[CLS]", "[SEP]"])
    ends = [(token, modernbert.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
    modernbert.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", ends
    )
    tag = {"content": "<tag>", "lstrip": True, "rstrip": True, "normalized": False, "special": True}
    tagged = {"added_tokens_decoder": {qwen.get_vocab_size(): tag}}
    return {
        "modernbert": whole(modernbert) | typed("modernbert", "BertTokenizer"),
        "qwen3": whole(qwen) | typed("qwen3", "Qwen2Tokenizer", add_bos_token=True, **tagged),
        "qwen2_vocab": bare_vocabulary(qwen)
        | typed("qwen2", "LlamaTokenizerFast", eos_token="<tag>", add_eos_token=True, **tagged),
        "qwen2_spaced": whole(qwen) | typed("qwen2", add_prefix_space=True, padding_side="left"),
        "llama3": whole(llama3) | typed("llama", "PreTrainedTokenizerFast"),
        "llama3_unstated": whole(llama3) | typed("llama"),
        "tekken": whole(tekken) | typed("mistral", "LlamaTokenizer"),
        "smollm": whole(gpt2) | typed("llama", "GPT2Tokenizer"),
        "gpt2_vocab": bare_vocabulary(gpt2) | typed("gpt2", add_bos_token=True),
        "gpt_neox": whole(qwen) | typed("gpt_neox", "GPTNeoXTokenizer", add_prefix_space=True),
        "roberta_vocab": bare_vocabulary(roberta) | typed("roberta"),
        "clip_vocab": bare_vocabulary(clip) | typed("clip", "CLIPTokenizer", pad_token="!"),
        "clip": converted(bare_vocabulary(clip) | typed("clip")) | typed("clip"),
    }


def bpe_sentencepiece_folders() -> dict[str, Files]:
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    llama = {"tokenizer.model": train_sentencepiece(**options, user_defined_symbols=["<tag>"])}
    gemma = {
        "tokenizer.model": train_sentencepiece(
            **options,
            bos_piece="<bos>",
            eos_piece="<eos>",
            pad_id=3,
            split_by_whitespace=False,
            user_defined_symbols=["<mask>", "\n\n", "▁▁"],
        )
    }
    llama_class = typed("llama", "LlamaTokenizer", add_bos_token=True)
    llama_json = converted(llama | llama_class)
    gemma_json = converted(gemma | typed("gemma3_text", add_bos_token=True, add_eos_token=True))
    holed = json.loads(json.dumps(gemma_json))
    vocabulary = holed["tokenizer.json"]["model"]["vocab"]
    vocabulary["<none>"] = vocabulary.pop("<0xE2>")
    return {
        "llama2_model": llama | llama_class,
        "llama2": llama_json | typed("llama", "LlamaTokenizer", legacy=True, add_eos_token=True),
        "llama2_unspaced": llama_json | typed("llama", "LlamaTokenizer", add_prefix_space=False),
        "llama2_listed": llama | typed("llama", "LlamaTokenizer", additional_special_tokens=[]),
        "mistral": llama_json | typed("mistral", "LlamaTokenizer", legacy=True),
        "mistral_model": llama | typed("mistral", "LlamaTokenizer", add_eos_token=True),
        "gemma3": gemma_json | typed("gemma3_text", "GemmaTokenizer", padding_side="right"),
        "gemma3_model": gemma | typed("gemma3_text", add_bos_token=True, extra_special_tokens={}),
        "gemma3_lacking_a_byte": holed | typed("gemma3_text"),
        "siglip2": gemma_json | typed("siglip2"),
    }


def unigram_folders() -> dict[str, Files]:
    names = {f"{x}_piece": f"[{y}]" for x, y in [("bos", "CLS"), ("eos", "SEP"), ("unk", "UNK")]}
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]"}
    deberta = {"spm.model": train_sentencepiece(**names, **ids, byte_fallback=True)}
    siglip_ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    siglip = {"spiece.model": train_sentencepiece(**siglip_ids, byte_fallback=True)}
    byteless = {"spiece.model": train_sentencepiece(**siglip_ids)}
    fairseq = {"sentencepiece.bpe.model": train_sentencepiece()}
    with_bytes = converted(deberta | typed("deberta-v2"))
    with_bytes["tokenizer.json"]["model"]["byte_fallback"] = True
    return {
        "deberta_model": deberta | typed("deberta-v2", do_lower_case=False, vocab_type="spm"),
        "deberta": with_bytes
        | typed("deberta-v2", "DebertaV2Tokenizer", do_lower_case=True, split_by_punct=True),
        "deberta_unspaced": deberta | typed("deberta-v2", add_prefix_space=False),
        "unigram_bytes": with_bytes | typed("new", "PreTrainedTokenizerFast"),
        "siglip": siglip | typed("siglip", "SiglipTokenizer", model_input_names=["input_ids"]),
        "siglip_cased": byteless | typed("siglip", do_lower_case=False, legacy=False),
        "xlm_roberta_model": fairseq | typed("new", "XLMRobertaTokenizer"),
    }


def make_folders() -> dict[str, Files]:
    return byte_level_folders() | bpe_sentencepiece_folders() | unigram_folders()
