"""Writes the engine's unicode_tables.c from how the tokenizers library treats each code point.

Its parts were built with several versions of Unicode, so no one version's data would do.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

import tokenizers
from tokenizer_fixtures import compile_charsmap
from tokenizers import Regex, normalizers, pre_tokenizers

PATH = Path(__file__).parents[3] / "engine/prep/text/unicode/unicode_tables.c"
CODE_COUNT = 0x110000
DIRECT_CODE_COUNT = 256
CHARACTERS = [chr(code) for code in range(CODE_COUNT) if not 0xD800 <= code <= 0xDFFF]
# In the order of unicode_tables.h, as the tests below are.
CATEGORY_NAMES = "CnCcCfCsCoLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZp"
CATEGORY_BITS = 5

Test = Callable[[str], bool]


def matching(pattern: str) -> set[str]:
    remove = normalizers.Replace(Regex(pattern), "").normalize_str
    chunks = ("".join(CHARACTERS[i : i + 512]) for i in range(0, len(CHARACTERS), 512))
    return {character for chunk in chunks for character in set(chunk) - set(remove(chunk))}


def is_removed_by(normalizer: normalizers.Normalizer) -> Test:
    return lambda character: not normalizer.normalize_str(character)


def splits_letters(splitter: pre_tokenizers.PreTokenizer) -> Test:
    return lambda character: len(splitter.pre_tokenize_str(f"a{character}a")) > 1


def make_tests() -> list[Test]:
    nfd, nfkd = normalizers.NFD().normalize_str, normalizers.NFKD().normalize_str
    is_no_word = splits_letters(pre_tokenizers.Whitespace())
    # A short grapheme that begins with a key is replaced whole, so its other characters are lost.
    mapped = normalizers.Precompiled(compile_charsmap({"a": "b"})).normalize_str

    def is_normalised(character: str) -> bool:
        """It decomposes, or sorts against the marks of the lowest and the highest class."""
        texts = [character, f"{character}\u0334", f"\u0345{character}"]
        return nfkd(character) != character or any(nfd(text) != text for text in texts)

    return [
        splits_letters(pre_tokenizers.WhitespaceSplit()),
        splits_letters(pre_tokenizers.Punctuation()),
        splits_letters(pre_tokenizers.Digits()),
        is_removed_by(normalizers.StripAccents()),
        is_removed_by(normalizers.BertNormalizer(False, False, True, False)),
        is_removed_by(normalizers.BertNormalizer(True, False, False, False)),
        lambda character: not is_no_word(character),
        matching(r"[\w]").__contains__,
        is_normalised,
        lambda character: mapped(f"a{character}") == "b",
        lambda character: character != "a" and mapped(f"{character}a\u0301").endswith("\u0301"),
    ]


def find_properties() -> list[int]:
    properties = [CATEGORY_NAMES.index("Cs") // 2] * CODE_COUNT
    for category, name in enumerate(textwrap.wrap(CATEGORY_NAMES, 2)):
        for character in matching(rf"\p{{{name}}}"):
            properties[ord(character)] = category
    for bit, test in enumerate(make_tests(), CATEGORY_BITS):
        for character in filter(test, CHARACTERS):
            properties[ord(character)] |= 1 << bit
    return properties


def find_case_runs() -> list[tuple[int, int, int, int]]:
    """Each is a first and a last code, the stride between them, and the way to their lower case."""
    lower = normalizers.Lowercase().normalize_str
    runs: list[tuple[int, int, int, int]] = []
    for character in CHARACTERS:
        code, offset = ord(character), ord(lower(character)[0]) - ord(character)
        first, last, stride, run_offset = runs[-1] if runs else (0, 0, 0, 0)
        strides = (1, 2) if first == last else (stride,)
        if offset and offset == run_offset and code - last in strides:
            runs[-1] = first, code, code - last, offset
        elif offset:
            runs.append((code, code, 1, offset))
    return runs


def table(name: str, rows: Iterable[str]) -> str:
    lines = textwrap.fill(" ".join(f"{{{row}}}," for row in rows), 100)
    count = f"const size_t {name}_count = COUNT_OF({name}s);"
    return f"const struct {name} {name}s[] = {{\n{lines}\n}};\n{count}\n"


def main() -> None:
    properties = find_properties()
    pairs = itertools.pairwise([-1, *properties])
    runs = (
        f"{code:#x},{value:#x}"
        for code, (before, value) in enumerate(pairs)
        if value != before or code <= DIRECT_CODE_COUNT
    )
    cases = (f"{a:#x},{z:#x},{stride},{offset}" for a, z, stride, offset in find_case_runs())
    source = f"tokenizers {tokenizers.__version__}"
    PATH.write_text(
        f"/* Written by tests/parity/tokens/unicode_tables.py, from {source}. */\n"
        '#include "engine/prep/text/unicode/unicode_tables.h"\n\n'
        '#include "engine/core/allocate.h"\n\n'
        f"/* clang-format off */\n{table('property_run', runs)}\n"
        f"{table('case_run', cases)}/* clang-format on */\n"
    )


if __name__ == "__main__":
    main()
