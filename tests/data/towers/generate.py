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
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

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


def randomise(model: Any) -> Any:
    for name, weight in model.named_parameters():
        if "norm" not in name:
            weight.data.normal_(0, 0.4)
    return model.eval()


def save(name: str, family: str, tokenizer: Any, length: int, **options: Any) -> Any:
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": length}
    text |= {"bos_token_id": 0, "eos_token_id": tokenizer.eos_token_id}
    model_class = getattr(transformers, f"{family}Model")
    config = model_class.config_class(
        text_config=LAYERS | text | {"num_attention_heads": 2},
        vision_config=LAYERS | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
        **options,
    )
    model = randomise(model_class(config))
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


def encoded(name: str, *, takes_text: bool = True) -> list[Case]:
    """What sentence-transformers gives for the folder."""
    (MODELS / name / "README.md").unlink(missing_ok=True)
    encoder = SentenceTransformer(str(MODELS / name))
    # Brine resizes as Pillow does, and the default back end differs from that by a level or two.
    pictures = transformers.AutoImageProcessor.from_pretrained(
        next((MODELS / name).glob("0_*"), MODELS / name), backend="pil"
    )
    if takes_text:
        encoder[0].processor.image_processor = pictures
    else:
        encoder[0].processor = pictures
    path = f"/predictions/{name}"
    cases = [{"path": path, "file": PICTURE.name, "reply": encoder.encode(Image.open(PICTURE))}]
    if takes_text:
        cases.append({"path": path, "json": TEXTS, "reply": encoder.encode(TEXTS)})
    return [case | {"reply": case["reply"].tolist()} for case in cases]


def old_sentence_clip() -> list[Case]:
    folder = MODELS / "sentence_clip"
    shutil.copytree(MODELS / "clip", folder / "0_CLIPModel")
    module = {"name": "0", "path": "0_CLIPModel", "type": "sentence_transformers.models.CLIPModel"}
    (folder / "modules.json").write_text(json.dumps([module]))
    return encoded(folder.name)


def sentence_siglip() -> list[Case]:
    """Its modules change the embeddings, but not the zero-shot scores."""
    padding = {"text": {"padding": "max_length"}}
    towers = modules.Transformer(str(MODELS / "siglip"), processing_kwargs=padding)
    chain = [towers, modules.Dense(8, 5), modules.Normalize()]
    SentenceTransformer(modules=chain, truncate_dim=4).save(str(MODELS / "sentence_siglip"))
    plain = cases_of("sentence_siglip", towers.model.eval(), "max_length")
    return encoded("sentence_siglip") + [case for case in plain if "top_k" in case["path"]]


def sentence_dino() -> list[Case]:
    folder = MODELS / "sentence_dino"
    config = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=8, patch_size=4
    )
    randomise(transformers.Dinov2Model(config)).save_pretrained(folder)
    transformers.BitImageProcessorPil(size=14, crop_size=12).save_pretrained(folder)
    chain = [modules.Transformer(str(folder)), modules.Pooling(8, ("cls", "mean"))]
    SentenceTransformer(modules=chain).save(str(folder))
    return encoded(folder.name, takes_text=False)


def main() -> None:
    transformers.logging.disable_progress_bar()
    shutil.rmtree(MODELS, ignore_errors=True)
    lines = []
    for group in (clip, siglip, old_sentence_clip, sentence_siglip, sentence_dino):
        torch.manual_seed(0)
        lines += [json.dumps(case, ensure_ascii=False) for case in group()]
    (HERE / "cases.json").write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
