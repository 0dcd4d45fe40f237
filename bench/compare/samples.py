"""Real inputs, from files that Python and its packages carry."""

import random
import re
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import skimage.data
import sklearn.datasets
import torch
import torchvision
from PIL import Image
from subjects import Inputs

IMAGE_SIDE = 224
IMAGENET_RECIPE = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()


def jpeg_paths() -> list[Path]:
    return sorted(map(Path, sklearn.datasets.load_sample_images().filenames))


def crops(count: int) -> Inputs:
    """Random parts of six photographs, in turn."""
    names = ["chelsea", "coffee", "astronaut", "rocket"]
    photographs = [Image.fromarray(getattr(skimage.data, name)()) for name in names]
    photographs += map(Image.open, jpeg_paths())
    crop = torchvision.transforms.RandomResizedCrop(256, scale=(0.3, 1))
    parts = [crop(photographs[index % len(photographs)]) for index in range(count)]
    return {"input": torch.stack([IMAGENET_RECIPE(part) for part in parts])}


def sentences(count: int) -> list[str]:
    """English prose that every Python carries: its language reference."""
    paragraphs = {part for topic in topics.values() for part in topic.split("\n\n")}
    prose = (" ".join(part.split()) for part in paragraphs if part[:1].isupper())
    found = {each for part in prose for each in re.split(r"(?<=\.) (?=[A-Z])", part)}
    whole = sorted(sentence for sentence in found if sentence.endswith("."))
    return random.Random(0).sample(whole, count)


def passages(tokenizer: Any, count: int, token_count: int) -> Inputs:
    """Each is whole sentences, cut off at that length."""
    pool = sentences(1000)
    generator = random.Random(0)
    texts = [" ".join(generator.sample(pool, token_count // 4)) for _ in range(count)]
    ids = tokenizer(texts, truncation=True, max_length=token_count, return_tensors="pt").input_ids
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
