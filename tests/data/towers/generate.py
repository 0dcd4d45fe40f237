"""Makes the tiny CLIPs and SigLIPs in models/ again, and records the libraries' answers.

"$(scripts/python-env)" tests/data/towers/generate.py
"""

import base64
import json
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import torch
import transformers
from PIL import Image

HERE = Path(__file__).parent
MODELS = HERE / "models"
PICTURE = HERE.parent / "tasks" / "picture.png"
TOKENIZERS = HERE.parent / "tokenizers" / "classes"
ENCODED = base64.b64encode(PICTURE.read_bytes()).decode()

TEXTS = ["A photo of a cat.", "the film was slow, " * 20, "Zoë"]
LABELS = ["cat", 'the "other" one', "dog", "cat"]
TEMPLATE = "a {} here"
LAYERS = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}

Case = dict[str, Any]


def save(name: str, family: str, tokenizer: Any, length: int, **options: Any) -> Any:
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": length}
    text |= {"bos_token_id": 0, "eos_token_id": tokenizer.eos_token_id}
    model_class = getattr(transformers, f"{family}Model")
    config = model_class.config_class(
        text_config=LAYERS | text | {"num_attention_heads": 2},
        vision_config=LAYERS | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
        **options,
    )
    model = model_class(config).eval()
    for weight_name, weight in model.named_parameters():
        if "norm" not in weight_name:
            weight.data.normal_(0, 0.4)
    tokenizer.model_max_length = length
    sizes = {"size": {"height": 8, "width": 8}}
    if family == "CLIP":
        sizes = {"size": {"shortest_edge": 10}, "crop_size": sizes["size"]}
    pictures = getattr(transformers, f"{family}ImageProcessorPil")(**sizes)
    model.save_pretrained(MODELS / name)
    getattr(transformers, f"{family}Processor")(pictures, tokenizer).save_pretrained(MODELS / name)
    return model


def cases_of(name: str, model: Any, padding: str) -> list[Case]:
    processor = transformers.AutoProcessor.from_pretrained(MODELS / name, backend="pil")
    inputs = processor(
        text=TEXTS,
        images=Image.open(PICTURE),
        padding=padding,
        truncation=True,
        return_tensors="pt",
    )
    outputs = model(**inputs)
    texts, image = outputs.text_embeds.tolist(), outputs.image_embeds[0].tolist()
    classify = transformers.pipeline(
        "zero-shot-image-classification",
        model,
        tokenizer=processor.tokenizer,
        image_processor=processor.image_processor,
    )
    usual = classify(str(PICTURE), candidate_labels=LABELS)
    options = {"candidate_labels": LABELS[:3], "hypothesis_template": TEMPLATE}
    own = classify(str(PICTURE), **options)

    path = f"/predictions/{name}"
    query = urlencode({"candidate_labels": ",".join(LABELS)})
    count = sum(map(len, processor.tokenizer(TEXTS, truncation=True).input_ids))
    embeddings = {
        "object": "list",
        "model": name,
        "data": [{"object": "embedding", "index": i, "embedding": x} for i, x in enumerate(texts)],
        "usage": {"prompt_tokens": count, "total_tokens": count},
    }
    return [
        {"path": path, "file": PICTURE.name, "reply": image},
        {"path": path, "text": TEXTS[0], "reply": texts[0]},
        {"path": path, "json": {"inputs": TEXTS}, "reply": texts},
        {"path": path, "json": {"image": None, "text": TEXTS[2]}, "reply": texts[2]},
        {"path": path, "json": {"inputs": ENCODED}, "reply": image},
        {"path": path, "json": {"images": [f"data:image/png;base64,{ENCODED}"]}, "reply": [image]},
        {"path": f"{path}?{query}", "file": PICTURE.name, "reply": usual},
        {"path": f"{path}?{query}&top_k=2", "file": PICTURE.name, "reply": usual[:2]},
        {
            "path": path,
            "json": {"parameters": options, "inputs": [ENCODED] * 2},
            "reply": [own] * 2,
        },
        {"path": "/v1/embeddings", "json": {"model": name, "input": TEXTS}, "reply": embeddings},
    ]


def clip() -> list[Case]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZERS / "clip_vocab")
    return cases_of("clip", save("clip", "CLIP", tokenizer, 32, projection_dim=6), "longest")


def siglip() -> list[Case]:
    """The published tokenizers give no mask, so the model attends to the padding. Others may."""
    cases = []
    for name, mask in (("siglip", []), ("masked", ["attention_mask"])):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            TOKENIZERS / "siglip", model_input_names=["input_ids", *mask]
        )
        found = cases_of(name, save(name, "Siglip", tokenizer, 64), "max_length")
        cases += found[1:3] if mask else found
    return cases


def main() -> None:
    transformers.logging.disable_progress_bar()
    shutil.rmtree(MODELS, ignore_errors=True)
    lines = []
    for group in (clip, siglip):
        torch.manual_seed(0)
        lines += [json.dumps(case, ensure_ascii=False) for case in group()]
    (HERE / "cases.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
