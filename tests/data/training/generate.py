"""Trains the tiny models of this folder again, and records their answers in cases.json.

    "$(scripts/python-env)" tests/data/training/generate.py

runs/ stands for what the Python of docs/guides/fine-tuned-model.md leaves: a Trainer's output_dir,
and one with adapters of base/. search/ is a run of sentence-transformers with an adapter.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import peft
import sentence_transformers
import torch
import transformers
from datasets import Dataset
from sentence_transformers.sentence_transformer import losses, modules

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "i", "loved", "it", "a", "dull", "film"]
TEXTS = ["I loved it", "A dull film", "it"]
LABELS = {0: "negative", 1: "positive"}
QUIET: dict[str, Any] = {"save_only_model": True, "disable_tqdm": True, "use_cpu": True}


def save_base() -> Any:
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(WORDS)})
    config = transformers.DistilBertConfig(
        vocab_size=len(WORDS),
        max_position_embeddings=16,
        dim=8,
        n_layers=1,
        n_heads=2,
        hidden_dim=8,
        initializer_range=0.4,
    )
    transformers.DistilBertForMaskedLM(config).save_pretrained("base")
    tokenizer.save_pretrained("base")
    return tokenizer


def classifier(folder: str, tokenizer: Any, adapter: Any) -> Any:
    """The validation labels are the opposite ones, so the best checkpoint is not the last."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained("base", id2label=LABELS)
    if adapter:
        model = peft.get_peft_model(model, adapter)
        model.config.save_pretrained(folder)
    rows = tokenizer(TEXTS[:2], padding=True)
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(
            folder,
            max_steps=12,
            learning_rate=0.02,
            eval_strategy="steps",
            eval_steps=4,
            save_steps=4,
            load_best_model_at_end=not adapter,
            **QUIET,
        ),
        train_dataset=Dataset.from_dict({**rows, "label": [1, 0]}),
        eval_dataset=Dataset.from_dict({**rows, "label": [0, 1]}),
        processing_class=None if adapter else tokenizer,
    )
    trainer.train()
    classify = transformers.pipeline("text-classification", model.eval(), tokenizer=tokenizer)
    return [{x["label"]: x["score"] for x in ranked} for ranked in classify(TEXTS, top_k=None)]


def embedder() -> Any:
    model = sentence_transformers.SentenceTransformer(
        modules=[modules.Transformer("base"), modules.Pooling(8, "cls"), modules.Normalize()]
    )
    model.add_adapter(peft.LoraConfig(task_type="FEATURE_EXTRACTION", target_modules="all-linear"))
    sentence_transformers.SentenceTransformerTrainer(
        model,
        sentence_transformers.SentenceTransformerTrainingArguments(
            "search", max_steps=3, learning_rate=0.05, **QUIET
        ),
        train_dataset=Dataset.from_dict({"anchor": TEXTS, "positive": TEXTS[::-1]}),
        loss=losses.MultipleNegativesRankingLoss(model),
    ).train()
    return model.encode(TEXTS).tolist()


def main() -> None:
    os.chdir(Path(__file__).parent)
    for folder in ("base", "runs", "search"):
        shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    tokenizer = save_base()
    adapter = peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["q_lin", "v_lin"])
    replies = {
        "/predictions/full": classifier("runs/full", tokenizer, None),
        "/predictions/lora": classifier("runs/lora", tokenizer, adapter),
        "/predictions/search": embedder(),
    }
    cases = [{"path": path, "json": {"inputs": TEXTS}, "reply": replies[path]} for path in replies]
    Path("cases.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    for pattern in ("README.md", "training_args.bin"):  # they describe the machine
        for path in Path().rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    main()
