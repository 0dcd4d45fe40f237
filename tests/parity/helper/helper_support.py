"""What the checks of brine.export share."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any

import brine
import torch
import transformers
from PIL import Image
from skimage import data
from tasks.task_checks import Exchange
from torch import Tensor, nn

PREDICTIONS = "/predictions/model"
CLASSES = ["cat", "dog", "Zoë's bird"]
TOKENIZER = "google-bert/bert-base-uncased"
PHOTOGRAPH = Image.fromarray(data.chelsea())


class RecurrentClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.lstm = nn.Embedding(30522, 8), nn.LSTM(8, 3, batch_first=True)

    def forward(self, text: Tensor) -> Tensor:
        return self.lstm(self.words(text))[0][:, -1]


def export(model: Any, example: Any, folder: Path, **options: Any) -> brine.Report:
    with contextlib.redirect_stdout(sys.stderr):
        return brine.export(model, example, folder, **options)


def mlp(width: int = 4, class_count: int = 3) -> nn.Module:
    layers = [nn.Linear(width, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(8, class_count))


def convnet(channel_count: int = 3) -> nn.Module:
    layers = [nn.Conv2d(channel_count, 8, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3))


def bert() -> Any:
    config = transformers.BertConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=48,
        initializer_range=0.2,
        id2label=dict(enumerate(CLASSES)),
    )
    return transformers.BertForSequenceClassification(config)


def png(picture: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def ranked(logits: Tensor, names: list[str] = CLASSES) -> dict[str, float]:
    scores = logits.detach().flatten().softmax(0)
    return {names[i]: float(scores[i]) for i in scores.argsort(descending=True)}


def inference(inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> Exchange:
    def described(tensors: dict[str, Tensor]) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "datatype": "INT64" if x.dtype == torch.int64 else "FP32",
                "shape": list(x.shape),
                "data": x.flatten().tolist(),
            }
            for name, x in tensors.items()
        ]

    reply = {"model_name": "model", "model_version": "1", "outputs": described(outputs)}
    return "/v2/models/model/infer", {"inputs": described(inputs)}, reply
