"""Seeded texts that are hard on a tokenizer, and the library's answers to them."""

import random
from typing import Any, TypedDict

from tokenizers import Tokenizer

PROSE = (
    "The keeper wasn't sure that they'd light the lamp before 9:45, so she'll wait. "
    "It's colder on the northern rocks, and we've counted 1,207 gulls (I'm told you're right)! "
    "Unbelievably, TOKENIZATION of e-mail_addresses costs $3.50 -- or 42% more... "
)
WORDS = [
    *PROSE.split(),
    *["café", "Ångström", "naïve", "İstanbul", "ıI", "Straße", "ẞ", "ǅ", "Việt", "ΟΔΟΣ", "Ġ"],
    *["Привет", "مَرْحَبًا", "שָׁלוֹם", "नमस्ते", "क्षत्रिय", "น้ำ", "தமிழ்", "\u0958", "\u0f73"],
    *[
        "东京大学",
        "日本語のテキスト",
        "ｶﾞｷﾞ",
        "ＡＢＣ１２",
        "한국어",
        "\u1112\u1161\u11ab",
        "가\u11a7",
    ],
    *["ﬁ", "™", "½", "x²", "Ⅷ", "①", "Ⓐ", "㍿", "ﷺ", "\u212b", "…", "«»", "—", "¨", "▁", "##"],
    *["e\u0301", "a\u0323\u0301", "a\u0301\u0323", "\u0301", "ª\u0301", "1\ufe0f\u20e3", "\u0344"],
    *["😀", "👍🏽", "👨\u200d👩\u200d👧", "🇫🇷🇯🇵", "❤\ufe0f", "🫠", "𠀀", "𝐀"],
    *["[CLS]", "[SEP]", "[MASK]", "[mask]", "[UNK]", "<s>", "</s>", "<mask>", "<unk>", "<ma"],
    *["sea level", "Sea Level", "<tag>", "<tag>>", "lamp", "'S", "''", "aaaaa", "00000", "-----"],
    *["\0", "\x01", "\x1e", "\x7f", "\xad", "\u200b", "\u200d", "\ufeff", "\ufffd", "\ue000"],
]
CORPUS = [PROSE, PROSE, PROSE.lower(), " ".join(word for word in WORDS if word.isprintable())]
CHARSMAP = {
    **{"\x01": "", "\x1e": "", "\t": " ", "\n": " ", "\r": " ", "\xa0": " ", "\u200b": " "},
    **{"™": "TM", "ﬁ": "fi", "ª": "a", "Ａ": "A", "e\u0301": "é", "¨": " \u0308"},
}
ODD_SPACES = "\t\n\r\v\f\x85\xa0\u1680\u180e\u2003\u2028\u202f\u3000"
GAPS: list[str] = [*[" "] * 24, *[""] * 10, "  ", "    ", "\r\n", " \n ", *ODD_SPACES]
# These blocks hold no mark, punctuation or decomposition newer than the library's tables.
BLOCKS = [
    (0x0, 0x7F),
    (0x80, 0x52F),
    (0x900, 0x97F),
    (0x1100, 0x11FF),
    (0x1E00, 0x206F),
    (0x2100, 0x27BF),
    (0x3000, 0x30FF),
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0xF900, 0xFFFF),
    (0x1F300, 0x1FAFF),
]


class Case(TypedDict):
    first: str
    second: str | None
    max: int | None


Rows = list[list[int]]


def make_word(source: random.Random) -> str:
    if source.random() < 0.8:
        return source.choice(WORDS)
    first, last = source.choice(BLOCKS)
    return "".join(chr(source.randint(first, last)) for _ in range(source.randint(1, 5)))


def make_text(source: random.Random, max_word_count: int, long_count: int) -> str:
    """One text in a hundred has a run of `long_count` repeats, and one has that many words."""
    kind = source.randrange(100)
    count = long_count if kind == 0 else source.randint(0, max_word_count)
    parts = [source.choice(GAPS) + make_word(source) for _ in range(count)]
    if kind == 1:
        run = source.choice([make_word(source), source.choice(GAPS)]) * long_count
        parts.insert(source.randint(0, count), run)
    text = "".join(parts) + source.choice(GAPS)
    return text.strip(" ") if kind % 2 else text


def make_cases(count: int, max_word_count: int, long_count: int, seed: int) -> list[Case]:
    source = random.Random(seed)
    cases: list[Case] = []
    for _ in range(count):
        first, second = (make_text(source, max_word_count, long_count) for _ in range(2))
        is_pair = source.random() < 0.3
        is_cut = source.random() < 0.4
        limit = source.randint(6, 2 * max_word_count) if is_cut else None
        cases.append({"first": first, "second": second if is_pair else None, "max": limit})
    return cases


def backend_of(tokenizer: Any) -> Any:
    """SigLIP's class runs no Tokenizer, so it stands for itself."""
    return tokenizer.backend_tokenizer if tokenizer.is_fast else tokenizer


def encode(tokenizer: Any, case: Case) -> Rows:
    """A row for each token, as tests/text/folder.h describes. SigLIP's class gives only ids."""
    if not isinstance(tokenizer, Tokenizer):
        is_cut = case["max"] is not None
        ids = tokenizer(case["first"], truncation=is_cut, max_length=case["max"])["input_ids"]
        return [[token_id] for token_id in ids]
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if case["max"] is not None:
        tokenizer.enable_truncation(case["max"])
    result = tokenizer.encode(case["first"], case["second"])
    columns = zip(result.ids, result.type_ids, result.offsets, result.word_ids, strict=True)
    return [
        [token_id, type_id, start, end, -1 if word is None else word]
        for token_id, type_id, (start, end), word in columns
    ]
