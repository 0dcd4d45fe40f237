"""Makes models/reader again, and records its answers in questions.json.

    "$(scripts/python-env questions)" tests/data/answers/questions.py

The question-answering pipeline was last in transformers 4.
"""

import shutil
from typing import Any

import torch
import transformers
from tiny_text import MAX_TOKEN_COUNT, MODELS, VOCABULARY, Case, make_bert, write_cases

PATH = "/predictions/reader"
QUESTION = "was it slow?"
SHORT = "Zoë loved 東京 🙂, the film"
LONG = "The film was slow. It was, I said, the film Zoë loved, and it was unbearably slow. " * 3

OPTIONS: list[dict[str, Any]] = [
    {},
    {"top_k": 3},
    {"top_k": 4, "align_to_words": False},
    {"top_k": 6, "max_answer_len": 1},
    {"top_k": 5, "handle_impossible_answer": True, "max_answer_len": 2},
    {"top_k": 3, "doc_stride": 0, "max_question_len": 2},
    {"top_k": 3, "max_seq_len": 14, "doc_stride": 6},
]


def main() -> None:
    torch.manual_seed(3)
    folder = MODELS / "reader"
    shutil.rmtree(folder, ignore_errors=True)
    make_bert("ForQuestionAnswering").save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    transformers.BertTokenizerFast(
        folder / "vocab.txt", do_lower_case=False, model_max_length=MAX_TOKEN_COUNT
    ).save_pretrained(folder)
    ask = transformers.pipeline("question-answering", str(folder))

    cases: list[Case] = []
    for context in (SHORT, LONG):
        inputs = {"question": QUESTION, "context": context}
        for options in OPTIONS:
            body = {"inputs": inputs, "parameters": options}
            cases.append({"path": PATH, "json": body, "reply": ask(**inputs, **options)})
    for question, contexts in (([QUESTION, "I?"], LONG), ([QUESTION, "I?"], [SHORT, LONG])):
        lists = {"question": question, "context": contexts}
        cases.append({"path": PATH, "json": lists, "reply": ask(**lists)})
    query = "?question=was+it+slow%3F&top_k=2&align_to_words=False"
    reply = ask(question=QUESTION, context=LONG, top_k=2, align_to_words=False)
    cases.append({"path": PATH + query, "text": LONG, "reply": reply})
    write_cases("questions.json", cases)


if __name__ == "__main__":
    main()
