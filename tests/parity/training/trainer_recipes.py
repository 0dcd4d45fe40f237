"""What the Trainers of transformers and sentence-transformers leave on disk, with and without peft.

The expected answers are those of the model in memory when training ends.
"""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peft
import sentence_transformers as st
import skimage.data
import torch
import transformers
from datasets import Dataset
from PIL import Image
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sparse_encoder import losses as sparse_losses
from tasks.task_checks import TEXTS, TOLERANCE, Check, Exchange, Prepared

SHORT_TEXTS = TEXTS[:4]
LABELS = {0: "bad", 1: "fine", 2: "great"}
TAGS = {0: "O", 1: "B-PER", 2: "I-PER"}
PATH = "/predictions/model"

MINI = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"


def arguments(scratch: Path, kind: Any = transformers.TrainingArguments, **options: Any) -> Any:
    torch.manual_seed(0)
    usual = {"max_steps": 4, "save_steps": 2, "learning_rate": 5e-3, "use_cpu": True}
    return kind(scratch / "run", **usual | options, disable_tqdm=True)


def run_trainer(trainer: Any) -> Any:
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return trainer.model.eval()


def tiny_base(scratch: Path, class_name: str, tokenizer_name: str = MINI, **options: Any) -> str:
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
    model_class = getattr(transformers, class_name)
    config = model_class.config_class(
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=48,
        initializer_range=0.2,
        **options,
    )
    model_class(config).save_pretrained(scratch / "base")
    tokenizer.save_pretrained(scratch / "base")
    return str(scratch / "base")


def by_label(ranked: list[dict[str, Any]]) -> dict[str, float]:
    return {item["label"]: item["score"] for item in ranked}


def classify_texts(
    base: str | Callable[[Path], str],
    scratch: Path,
    *,
    lora: dict[str, Any] | None = None,
    new_words: tuple[str, ...] = (),
    **options: Any,
) -> Prepared:
    """The validation labels are other ones, so that the best checkpoint is an early one."""
    name = base if isinstance(base, str) else base(scratch)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    training = arguments(scratch, **options)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, id2label=LABELS, ignore_mismatched_sizes=True
    )
    if new_words:
        tokenizer.add_tokens(list(new_words))
        model.resize_token_embeddings(len(tokenizer))
        lora = {"trainable_token_indices": tokenizer.convert_tokens_to_ids(list(new_words))}
    if lora is not None:
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", **lora))
        model.config.save_pretrained(training.output_dir)
    rows = dict(tokenizer(SHORT_TEXTS, padding=True))
    trainer = transformers.Trainer(
        model,
        training,
        train_dataset=Dataset.from_dict(rows | {"label": [0, 2, 0, 1]}),
        eval_dataset=Dataset.from_dict(rows | {"label": [2, 0, 1, 2]}),
        processing_class=tokenizer if new_words or lora is None else None,
    )
    classify = transformers.pipeline(
        "text-classification", run_trainer(trainer), tokenizer=tokenizer
    )
    if training.load_best_model_at_end:
        assert trainer.state.best_global_step < trainer.state.global_step
    replies = [by_label(ranked) for ranked in classify(SHORT_TEXTS, top_k=None)]
    if lora is not None:  # the answers must depend on the updates, and not on the head alone
        for key, weight in model.state_dict().items():
            if "lora_B" in key:
                weight.zero_()
        without = [by_label(ranked) for ranked in classify(SHORT_TEXTS, top_k=None)]
        assert (
            max(abs(a["bad"] - b["bad"]) for a, b in zip(replies, without, strict=True))
            > 5 * TOLERANCE
        )
    return scratch / "run", [(PATH, {"inputs": SHORT_TEXTS}, replies)]


def regress(scratch: Path) -> Prepared:
    """Nothing that is saved says that this is a regression."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINI)
    training = arguments(scratch)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINI, num_labels=1)
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS"))
    rows = dict(tokenizer(SHORT_TEXTS, padding=True)) | {"label": [1.5, 4.0, 0.5, 3.0]}
    run_trainer(transformers.Trainer(model, training, train_dataset=Dataset.from_dict(rows)))
    score = transformers.pipeline("text-classification", model, tokenizer=tokenizer)
    replies = [{"0": best["score"]} for best in score(SHORT_TEXTS)]
    return scratch / "run", [(PATH, {"inputs": SHORT_TEXTS}, replies)]


def tag_tokens(scratch: Path) -> Prepared:
    """The adapter is saved by itself, and its labels are in labels.txt."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINI)
    training = arguments(scratch, save_strategy="no")
    model = transformers.AutoModelForTokenClassification.from_pretrained(MINI, id2label=TAGS)
    config = peft.LoraConfig(task_type="TOKEN_CLS", bias="all", target_modules=["key", "dense"])
    rows = dict(tokenizer(SHORT_TEXTS, padding=True))
    rows["labels"] = [[token % len(TAGS) for token in ids] for ids in rows["input_ids"]]
    model = peft.get_peft_model(model, config)
    run_trainer(transformers.Trainer(model, training, train_dataset=Dataset.from_dict(rows)))
    model.save_pretrained(scratch / "adapter")
    (scratch / "adapter" / "labels.txt").write_text("\n".join(TAGS.values()))
    tag = transformers.pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy="simple")
    exchanges: list[Exchange] = []
    for text in SHORT_TEXTS:
        reply = [
            x | {"score": float(x["score"]), "word": text[x["start"] : x["end"]]} for x in tag(text)
        ]
        exchanges.append((PATH, text.encode(), reply))
    assert any(reply for _, _, reply in exchanges)
    return scratch / "adapter", exchanges


def classify_images(name: str, scratch: Path, **lora: Any) -> Prepared:
    """peft's own tutorial, as the second version of a model."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    training = arguments(scratch, max_steps=2, remove_unused_columns=False)
    training.output_dir = str(scratch / "photos" / "2")
    model = transformers.AutoModelForImageClassification.from_pretrained(
        name, id2label=LABELS, ignore_mismatched_sizes=True
    )
    model = peft.get_peft_model(model, peft.LoraConfig(modules_to_save=["classifier"], **lora))
    model.config.save_pretrained(training.output_dir)
    pictures = [Image.fromarray(load()) for load in (skimage.data.astronaut, skimage.data.coffee)]
    pixels = processor(pictures, return_tensors="pt").pixel_values
    rows = [{"pixel_values": x, "labels": label} for label, x in enumerate(pixels)]
    run_trainer(transformers.Trainer(model, training, train_dataset=rows))
    classify = transformers.pipeline(
        "image-classification", model.get_base_model(), image_processor=processor
    )
    exchanges: list[Exchange] = []
    for picture in pictures:
        file = io.BytesIO()
        picture.save(file, "PNG")
        exchanges.append((PATH, file.getvalue(), by_label(classify(picture))))
    return scratch / "photos", exchanges


PAIRS = {"anchor": SHORT_TEXTS, "positive": SHORT_TEXTS[::-1]}


def embed(
    scratch: Path, *, lora: dict[str, Any] | None, saves_adapter_alone: bool = False
) -> Prepared:
    training = arguments(scratch, st.SentenceTransformerTrainingArguments, learning_rate=5e-4)
    model = st.SentenceTransformer(MINI, device="cpu")
    if lora is not None:
        model.add_adapter(peft.LoraConfig(task_type="FEATURE_EXTRACTION", **lora))
    loss = MultipleNegativesRankingLoss(model)
    run_trainer(st.SentenceTransformerTrainer(model, training, Dataset.from_dict(PAIRS), loss=loss))
    folder = scratch / "run"
    if saves_adapter_alone:
        folder = scratch / "adapter"
        model.transformers_model.save_pretrained(folder)
    return folder, [(PATH, {"inputs": TEXTS}, model.encode(TEXTS).tolist())]


def rerank(scratch: Path) -> Prepared:
    training = arguments(scratch, st.CrossEncoderTrainingArguments)
    model = st.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    model.add_adapter(peft.LoraConfig(task_type="SEQ_CLS", modules_to_save=["classifier"]))
    rows = Dataset.from_dict(PAIRS | {"label": [1.0, 0.0, 0.0, 1.0]})
    run_trainer(st.CrossEncoderTrainer(model, training, rows, loss=BinaryCrossEntropyLoss(model)))
    ranks = model.rank("Who loved it?", SHORT_TEXTS, activation_fn=torch.nn.Identity())
    request = {"query": "Who loved it?", "texts": SHORT_TEXTS, "raw_scores": True}
    reply = [{"index": rank["corpus_id"], "score": float(rank["score"])} for rank in ranks]
    return scratch / "run", [("/rerank", request, reply)]


def embed_sparsely(scratch: Path, **lora: Any) -> Prepared:
    """The decoder of a masked language model is tied to the table of words."""
    base = tiny_base(scratch, "BertForMaskedLM")
    training = arguments(scratch, st.SparseEncoderTrainingArguments, learning_rate=0.02)
    model = st.SparseEncoder(base, device="cpu")
    model.add_adapter(peft.LoraConfig(**lora))
    ranking = sparse_losses.SparseMultipleNegativesRankingLoss(model)
    loss = sparse_losses.SpladeLoss(model, ranking, document_regularizer_weight=1e-4)
    run_trainer(st.SparseEncoderTrainer(model, training, Dataset.from_dict(PAIRS), loss=loss))
    vector = model.encode(TEXTS[1]).to_dense().tolist()
    reply = [{"index": index, "value": value} for index, value in enumerate(vector) if value]
    return scratch / "run", [("/embed_sparse", {"inputs": TEXTS[1]}, [reply])]


BEST: dict[str, Any] = {
    "eval_strategy": "steps",
    "eval_steps": 2,
    "load_best_model_at_end": True,
    "max_steps": 6,
}
ALL_LAYERS = {"target_modules": "all-linear"}
MODERNBERT = partial(tiny_base, class_name="ModernBertForMaskedLM")
LLAMA = partial(
    tiny_base, class_name="LlamaForCausalLM", tokenizer_name="HuggingFaceTB/SmolLM2-135M-Instruct"
)

CHECKS: dict[str, Check] = {
    "Trainer, the last checkpoint": partial(classify_texts, MINI, learning_rate=1e-4),
    "Trainer, the best checkpoint": partial(classify_texts, MINI, learning_rate=1e-4, **BEST),
    "LoRA of DistilBERT, the best checkpoint": partial(
        classify_texts, DISTILBERT, lora={"target_modules": ["q_lin", "v_lin"]}, **BEST
    ),
    "LoRA of RoBERTa": partial(classify_texts, "FacebookAI/roberta-base", lora={}),
    "LoRA of a tiny ModernBERT": partial(classify_texts, MODERNBERT, lora=ALL_LAYERS),
    "LoRA of a tiny Llama": partial(classify_texts, LLAMA, lora=ALL_LAYERS),
    "LoRA with new words": partial(classify_texts, MINI, new_words=("okafor", "enttauschung")),
    "LoRA, decomposed (DoRA)": partial(classify_texts, MINI, lora={"use_dora": True} | ALL_LAYERS),
    **{
        f"LoRA from {start}": partial(embed, lora={"init_lora_weights": start} | ALL_LAYERS)
        for start in ("pissa", "olora", "nora", "orthogonal")
    },
    "LoRA for a regression": regress,
    "LoRA for entities": tag_tokens,
    "LoRA of ViT": partial(
        classify_images, "google/vit-base-patch16-224", target_modules=["q_proj", "v_proj"]
    ),
    "LoRA of DINOv2": partial(
        classify_images, "facebook/dinov2-small", target_modules=["query", "value"]
    ),
    "sentence-transformers' Trainer": partial(embed, lora=None),
    "sentence-transformers with LoRA": partial(embed, lora=ALL_LAYERS),
    "sentence-transformers, the adapter alone": partial(embed, lora={}, saves_adapter_alone=True),
    "sentence-transformers, a CrossEncoder with LoRA": rerank,
    "SPLADE with LoRA of the words": partial(embed_sparsely, target_modules=["word_embeddings"]),
    "SPLADE with LoRA of the decoder": partial(embed_sparsely, target_modules=["decoder"]),
    "SPLADE with trained words": partial(embed_sparsely, trainable_token_indices=[2009, 3866]),
}
