"""Sends photographs and texts to CLIP, SigLIP and DINOv2, and compares with transformers."""

import io
import json
import sys
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import torch
import transformers
from client import Server, serve
from huggingface_hub import snapshot_download
from images import PHOTOGRAPHS
from parity import TOLERANCE, relative_error
from PIL import Image
from selection import select

TOKENIZERS = Path(__file__).parents[1] / "data" / "tokenizers" / "classes"
LABELS = ["a cat", "a rocket", "a cup of coffee", "an astronaut", "a flower", "a temple"]
TEXTS = ["A photo of 2 cats!", "  Zoë's café, in 東京 ", "a rocket that lifts off, " * 30]

Errors = Iterator[tuple[str, float]]


def post(server: Server, path: str, body: bytes) -> Any:
    server.connection.request("POST", path, body)
    response = server.connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise RuntimeError(f"Brine answered {response.status}: {reply.decode()}")
    return json.loads(reply)


def error_of(actual: Any, expected: Any) -> float:
    return relative_error(np.asarray(actual), np.asarray(expected), {})


def compare_tensors(server: Server, inputs: Any, expected: Any) -> float:
    actual = server.infer("model", {name: tensor.numpy() for name, tensor in inputs.items()})
    return max(error_of(tensor, expected[name]) for name, tensor in actual.items())


def opened(photographs: list[bytes]) -> list[Image.Image]:
    return [Image.open(io.BytesIO(file)).convert("RGB") for file in photographs]


def compare_towers(server: Server, folder: Path, photographs: list[bytes]) -> Errors:
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    length = model.config.text_config.max_position_embeddings
    images = opened(photographs)
    inputs = tokenizer(
        TEXTS, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
    ) | prepare(images, return_tensors="pt")
    expected = model(**inputs)
    yield "Tensors", compare_tensors(server, inputs, expected)

    reply = post(server, "/v1/embeddings", json.dumps({"input": TEXTS}).encode())
    vectors = [item["embedding"] for item in reply["data"]]
    yield "Texts to embeddings", max(map(error_of, vectors, expected.text_embeds))
    vectors = [post(server, "/predictions/model", file) for file in photographs]
    yield "Photographs to embeddings", max(map(error_of, vectors, expected.image_embeds))

    classify = transformers.pipeline(
        "zero-shot-image-classification", model, tokenizer=tokenizer, image_processor=prepare
    )
    path = f"/predictions/model?{urlencode({'candidate_labels': ','.join(LABELS)})}"
    errors = []
    for file, image in zip(photographs[2:4], images[2:4], strict=True):
        scores = {item["label"]: item["score"] for item in post(server, path, file)}
        ranked = classify(image, candidate_labels=LABELS)
        errors.append(error_of([scores[x["label"]] for x in ranked], [x["score"] for x in ranked]))
    yield "Zero-shot scores", max(errors)


def compare_dino(server: Server, folder: Path, photographs: list[bytes]) -> Errors:
    model = transformers.AutoModel.from_pretrained(folder)
    prepare = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    shapes = (1, 3, 518, 518), (2, 3, 161, 287), (1, 3, 14, 700)
    requests = [{"pixel_values": torch.randn(shape)} for shape in shapes]
    yield "Tensors of three sizes", max(compare_tensors(server, x, model(**x)) for x in requests)
    expected = model(**prepare(opened(photographs), return_tensors="pt")).pooler_output
    vectors = [post(server, "/predictions/model", file) for file in photographs]
    yield "Photographs to embeddings", max(map(error_of, vectors, expected))


def save_random_clip(folder: Path) -> Path:
    """OpenAI's ViT-B/32, with a small vocabulary."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZERS / "clip_vocab")
    text = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text))
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    for part in (model, tokenizer, transformers.CLIPImageProcessorPil()):
        part.save_pretrained(folder)
    return folder


MODELS = {
    "google/siglip-base-patch16-224": compare_towers,
    "google/siglip2-base-patch16-224": compare_towers,
    "CLIP ViT-B/32 with random weights": compare_towers,
    "facebook/dinov2-small": compare_dino,
}


def compare(program: Path, name: str, photographs: list[bytes]) -> float:
    """Print the model's rows of the table, and return its worst error."""
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        if "random" in name:
            folder = save_random_clip(Path(scratch))
        else:
            patterns = ["*.json", "*.model", "model.safetensors"]
            folder = Path(snapshot_download(name, allow_patterns=patterns))
        with serve(program, f"model={folder}") as server:
            for what, error in MODELS[name](server, folder, photographs):
                print(f"| {name} | {what} | {error:.1e} |", flush=True)
                worst = max(worst, error)
    return worst


def main() -> int:
    program, names = select("--towers", __doc__, MODELS)

    torch.manual_seed(0)
    photographs = [
        (files(package) / name).read_bytes()
        for package, file_names in PHOTOGRAPHS.items()
        for name in file_names
    ]
    print("| Model | Compared | Worst relative L2 error |\n|---|---|---|")
    failures = [name for name in names if compare(program, name, photographs) > TOLERANCE]
    if failures:
        print(f"Above {TOLERANCE:g}: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
