"""Records in decoded.jsonl the tokenizers library's texts for ids drawn at random.

"$(scripts/python-env)" tests/data/tokenizers/decoded.py [COUNT]
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import Tokenizer, decoders

HERE = Path(__file__).parent
SAMPLE = "I do not think it's  Zoë's, 東京 🙂 ! We've won't .\n"
SPACES = decoders.Replace("▁", " ")

DECODERS = [
    ("bert", decoders.WordPiece()),
    ("bert", decoders.WordPiece(cleanup=False)),
    ("bert", None),
    ("added", decoders.WordPiece()),
    ("roberta", decoders.ByteLevel()),
    ("classes/qwen3", decoders.ByteLevel()),
    ("roberta", decoders.BPEDecoder("e")),
    ("xlm_roberta", decoders.Metaspace()),
    ("xlm_roberta", decoders.Metaspace(prepend_scheme="never")),
    ("classes/llama2", decoders.Sequence([SPACES, decoders.ByteFallback(), decoders.Fuse()])),
    ("classes/llama2", decoders.Sequence([SPACES, decoders.Fuse(), decoders.Strip(" ", 1, 0)])),
]


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    random.seed(0)
    lines = []
    for name, decoder in DECODERS:
        tokenizer = Tokenizer.from_file(str(HERE / name / "tokenizer.json"))
        tokenizer.decoder = decoder
        added = list(tokenizer.get_added_tokens_decoder())
        sample = tokenizer.encode(SAMPLE).ids
        pool = [*range(tokenizer.get_vocab_size() + 2), *sample * 4]
        lists = [sample, added, *(random.choices(pool, k=16) for _ in range(count))]
        cases = [
            [ids, tokenizer.decode(ids, False), tokenizer.decode(ids, True)] for ids in lists if ids
        ]
        described = json.loads(tokenizer.to_str())["decoder"]
        lines.append(json.dumps({"tokenizer": name, "decoder": described, "cases": cases}))
    (HERE / "decoded.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
