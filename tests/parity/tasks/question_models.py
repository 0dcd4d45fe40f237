"""Asks pretrained models questions, and compares the answers with transformers 4's pipeline."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from task_checks import STORY, Check, Prepared, download, run

QUESTIONS = ["Where did Maria work?", "How much is a loaf?", "Who won the World Cup?"]
FILLER = "The weather was mild that spring, and the trains ran on time. Nobody said why. "
OPTIONS: list[dict[str, Any]] = [
    {},
    {"top_k": 5, "handle_impossible_answer": True},
    {"top_k": 3, "align_to_words": False, "max_answer_len": 4},
    {"top_k": 3, "max_seq_len": 96, "doc_stride": 24},
]


def questions(name: str, _: Path) -> Prepared:
    folder = download(name)
    ask = transformers.pipeline("question-answering", str(folder))
    exchanges = []
    for context in (STORY, FILLER * 17 + STORY + FILLER * 12):
        for options in OPTIONS:
            inputs = [{"question": question, "context": context} for question in QUESTIONS]
            reply = [ask(**item, **options) for item in inputs]
            exchanges.append(("/predictions/model", {"inputs": inputs, **options}, reply))
    return folder, exchanges


MODELS = ["distilbert/distilbert-base-cased-distilled-squad"]
CHECKS: dict[str, Check] = {name: partial(questions, name) for name in MODELS}

if __name__ == "__main__":
    sys.exit(run("--questions", __doc__, CHECKS))
