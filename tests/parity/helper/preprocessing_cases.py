"""Transforms, tokenizers, scalers and labels, from a raw input to its answer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sentence_transformers
import timm
import torch
import torchvision
import transformers
from helper_support import (
    CLASSES,
    PHOTOGRAPH,
    PREDICTIONS,
    TOKENIZER,
    RecurrentClassifier,
    convnet,
    export,
    mlp,
    png,
    ranked,
)
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from tasks.task_checks import TEXTS, Check, Prepared, download
from torch import Tensor, nn
from torchvision import transforms as v1
from torchvision.transforms import v2

NORMALISE = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25]}


def pictures(make: Callable[[], Any], mode: str, folder: Path) -> Prepared:
    transform = make()
    sent = [PHOTOGRAPH.convert(mode), PHOTOGRAPH.convert(mode).rotate(90, expand=True)]
    model = convnet(len(transform(sent[0]))).eval()
    export(model, sent[0], folder, transform=transform, labels=CLASSES)
    return folder, [(PREDICTIONS, png(x), ranked(model(transform(x).float()[None]))) for x in sent]


def image_processor(folder: Path) -> Prepared:
    config = transformers.PoolFormerConfig(depths=[1, 1, 1, 1], id2label=dict(enumerate(CLASSES)))
    model = transformers.PoolFormerForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 64})
    example = processor(PHOTOGRAPH, return_tensors="pt")
    export(model, example, folder, transform=transformers.ConvNextImageProcessor(size=64))
    export(model, [PHOTOGRAPH], folder, transform=processor)
    return folder, [(PREDICTIONS, png(PHOTOGRAPH), ranked(model(**example).logits))]


class BagOfWords(nn.Module):
    def __init__(self, length: int | None) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(30522, 8), nn.Linear(8, 3)
        self.places = torch.randn(length, 8) if length else 0

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = (self.words(ids) + self.places).tanh() * mask[..., None]
        return self.head(states.sum(1) / mask.sum(1, keepdim=True))


def own_text_model(length: int | None, folder: Path) -> Prepared:
    model = BagOfWords(length)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)

    def encode(text: str) -> tuple[Tensor, Tensor]:
        padding = "max_length" if length else False
        x = tokenizer(
            text, truncation=True, max_length=length, padding=padding, return_tensors="pt"
        )
        return x.input_ids, x.attention_mask

    example = encode(TEXTS[1]) if length else TEXTS[:2]
    export(model, example, folder, tokenizer=tokenizer, labels=CLASSES)
    return folder, [(PREDICTIONS, x.encode(), ranked(model(*encode(x)))) for x in TEXTS]


def padded_text_model(folder: Path) -> Prepared:
    """It has no mask, so it reads its padding."""
    model = RecurrentClassifier()
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    encode = partial(
        tokenizer.encode, truncation=True, max_length=8, padding="max_length", return_tensors="pt"
    )
    export(model, encode(TEXTS[1]), folder, tokenizer=tokenizer, labels=CLASSES)
    return folder, [(PREDICTIONS, x.encode(), ranked(model(encode(x)))) for x in TEXTS]


def sentence_model(folder: Path) -> Prepared:
    source = download("sentence-transformers/all-MiniLM-L6-v2")
    model = sentence_transformers.SentenceTransformer(str(source), device="cpu")
    export(model, TEXTS[:2], folder, tokenizer=model.tokenizer)
    return folder, [(PREDICTIONS, x.encode(), model.encode(x).tolist()) for x in TEXTS]


def passengers() -> Any:
    draw = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": range(40),
            "age": draw.normal(30, 12, 40),
            "fare (£)": draw.lognormal(3, 1, 40),
            "port": draw.choice(["C", "Q", "S"], 40),
            "deck": draw.choice([1, 2, 3], 40),
            "is_alone": draw.choice([True, False], 40),
        }
    )
    table.loc[0, "age"] = table.loc[1, "port"] = np.nan
    return table


def column_transformer() -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    ports = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    return ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include=float)),
            ("ports", ports, ["port"]),
            ("decks", preprocessing.OrdinalEncoder(), [4]),
            ("flags", preprocessing.OneHotEncoder(drop="if_binary"), ["is_alone"]),
            ("raw", "passthrough", slice("fare (£)", "fare (£)")),
        ]
    )


def encoded_then_scaled() -> Any:
    encoder = preprocessing.OneHotEncoder(drop="first", sparse_output=False)
    branches = [("ports", encoder, ["port", "deck"]), ("gone", "drop", ["id", "age", "is_alone"])]
    return make_pipeline(
        ColumnTransformer(branches, remainder="passthrough"), preprocessing.StandardScaler()
    )


def rows(make: Callable[[], Any], names: list[str], folder: Path) -> Prepared:
    table = passengers()[names] if names else passengers()
    scaler = make().fit(table[:20])
    features = torch.tensor(scaler.transform(table).astype(float)).float()
    model = mlp(features.size(1)).eval()
    export(model, table, folder, scaler=scaler, labels=CLASSES)
    answers = list(map(ranked, model(features)))
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    return folder, [(PREDICTIONS, records, answers)]


class Embedded(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ports, self.head = nn.Embedding(3, 2), nn.Linear(4, 3)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.head(torch.cat([numbers, self.ports(codes).flatten(1)], 1))


def two_inputs(folder: Path) -> Prepared:
    table = passengers().dropna()[["port", "age", "deck"]]
    scaler = make_column_transformer(
        (preprocessing.StandardScaler(), ["age", "deck"]),
        (preprocessing.OrdinalEncoder(), ["port"]),
    )
    features = torch.tensor(scaler.fit_transform(table))
    model, inputs = Embedded(), (features[:, :2].float(), features[:, 2:].long())
    export(model, inputs, folder, scaler=scaler, labels=CLASSES)
    return folder, [(PREDICTIONS, table.to_dict("records"), list(map(ranked, model(*inputs))))]


def array(has_scaler: bool, columns: list[str] | None, folder: Path) -> Prepared:
    table = np.random.default_rng(0).normal(5, 3, (20, 2))
    scaler = preprocessing.StandardScaler().fit(table) if has_scaler else None
    features = torch.tensor(scaler.transform(table) if scaler else table).float()
    model = mlp(2, 1).eval()
    export(model, features, folder, scaler=scaler, columns=columns)
    row = dict(zip(columns or ["x0", "x1"], table[0].tolist(), strict=True))
    return folder, [(PREDICTIONS, row, {"output": model(features)[0].tolist()})]


def named(labels: Any, names: list[str], folder: Path) -> Prepared:
    model, transform = convnet().eval(), v1.ToTensor()
    export(model, torch.rand(1, 3, 16, 16), folder, transform=transform, labels=labels)
    logits = model(transform(PHOTOGRAPH)[None])
    return folder, [(PREDICTIONS, png(PHOTOGRAPH), ranked(logits, names))]


def timm_transform(size: Any = 64, **options: Any) -> Callable[[], Any]:
    return partial(timm.data.create_transform, size, interpolation="bicubic", **options)


TRANSFORMS: dict[str, Callable[[], Any]] = {
    "v1": lambda: v1.Compose(
        [v1.Resize(72), v1.CenterCrop(64), v1.ToTensor(), v1.Normalize(**NORMALISE)]
    ),
    "v2": lambda: v2.Compose(
        [
            v2.Resize((40, 56), interpolation=v2.InterpolationMode.BICUBIC),
            v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]),
            v2.Normalize(**NORMALISE),
            v2.Normalize([0.5], [2.0]),
        ]
    ),
    "no scaling": lambda: v2.Compose([v2.CenterCrop(31), v2.ToImage(), v2.ToDtype(torch.float32)]),
    "no resize": v1.ToTensor,
    "grey": lambda: v1.Compose([v1.Grayscale(), v1.Resize((28, 28)), v1.ToTensor()]),
    "weights": torchvision.models.EfficientNet_B0_Weights.DEFAULT.transforms,
    "segmentation weights": torchvision.models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms,
    "timm": timm_transform(),
    "timm squash": timm_transform(crop_mode="squash"),
    "timm border": timm_transform(crop_mode="border", crop_pct=0.9),
    "timm oblong": timm_transform((3, 48, 80)),
}
NUMBERS = ["fare (£)", "deck"]
SCALERS: dict[str, tuple[Callable[[], Any], list[str]]] = {
    "standard": (preprocessing.StandardScaler, NUMBERS),
    "uncentred": (partial(preprocessing.StandardScaler, with_mean=False), NUMBERS),
    "robust": (preprocessing.RobustScaler, NUMBERS),
    "min-max": (partial(preprocessing.MinMaxScaler, (-1, 2), clip=True), NUMBERS),
    "imputed last": (
        lambda: make_pipeline(preprocessing.MaxAbsScaler(), SimpleImputer()),
        ["age", "deck"],
    ),
    "ColumnTransformer": (column_transformer, []),
    "encoded, then scaled": (encoded_then_scaled, []),
}
ODD_NAMES = [" >50K", "two\nlines", "東京"]
LABELS: dict[str, tuple[Any, list[str]]] = {
    "class_to_idx": ({"b": 2, "c": 0, "a": 1}, ["c", "a", "b"]),
    "id2label": ({"2": "b", "0": "c", "1": "a"}, ["c", "a", "b"]),
    "LabelEncoder": (preprocessing.LabelEncoder().fit([30, 10, 20]), ["10", "20", "30"]),
    "odd names": (np.array(ODD_NAMES), ODD_NAMES),
}

CHECKS: dict[str, Check] = {
    **{f"transform: {name}": partial(pictures, make, "RGB") for name, make in TRANSFORMS.items()},
    "transform: grey files": partial(pictures, v1.ToTensor, "L"),
    "transform: image processor": image_processor,
    "tokenizer: own model": partial(own_text_model, None),
    "tokenizer: fixed length": partial(own_text_model, 24),
    "tokenizer: padding with no mask": padded_text_model,
    "tokenizer: sentence-transformers": sentence_model,
    **{f"scaler: {name}": partial(rows, *case) for name, case in SCALERS.items()},
    "scaler: two inputs": two_inputs,
    "scaler: of an array": partial(array, True, ["a", "b"]),
    "scaler: with no names": partial(array, True, None),
    "scaler: none": partial(array, False, ["a", "b"]),
    **{f"labels: {name}": partial(named, *case) for name, case in LABELS.items()},
}
