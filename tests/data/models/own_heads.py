"""Known backbones under heads of a user's own, saved as the tutorials save them."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import text
import timm
import torch
from convolutional import enliven
from fixture import REFUSED, randomise, record, save_state
from safetensors.torch import save_file
from torch import Tensor, nn
from torchvision import models
from torchvision.models import convnext
from vision import CLASSES, any_size, narrow_resnet, one_size

CLASS_COUNT = len(CLASSES)
CLASS_TO_IDX = {name: index for index, name in reversed(list(enumerate(CLASSES)))}
TWO_LAYERS = ["Linear", "ReLU", "Dropout", "Linear"]


def two_layers(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, 6), nn.ReLU(), nn.Dropout(), nn.Linear(6, CLASS_COUNT))


def narrow_densenet() -> Any:
    """Its features have 8 channels."""
    return models.DenseNet(2, (1, 2), 6, bn_size=1, num_classes=CLASS_COUNT)


def replaced_classifiers() -> None:
    model = narrow_resnet()
    model.fc = two_layers(8)
    checkpoint = {"state_dict": randomise(model).state_dict(), "class_to_idx": CLASS_TO_IDX}
    torch.save(checkpoint, record("head_fc", model, any_size(), head=TWO_LAYERS) / "model.pth")

    model.fc = nn.Sequential(nn.Linear(8, 6), nn.Linear(6, CLASS_COUNT, bias=False))
    save_state("head_only_linear", randomise(model), any_size())

    model = models.ConvNeXt([convnext.CNBlockConfig(4, None, 2)])
    model.classifier[2] = two_layers(4)
    save_state("head_last_layer", enliven(model), any_size(), head=TWO_LAYERS)

    sizes = {"img_size": 12, "patch_size": 4, "embed_dim": 6, "depth": 1}
    model = timm.create_model("vit_tiny_patch16_224", **sizes)
    model.head = nn.Sequential(
        nn.BatchNorm1d(6, eps=0.5),
        nn.Linear(6, 7, bias=False),
        nn.LeakyReLU(0.3),
        nn.LayerNorm(7, eps=0.5),
        nn.GELU("tanh"),
        nn.Sequential(nn.Linear(7, 7), nn.PReLU(7), nn.Hardtanh(-0.5, 2)),
        nn.Linear(7, CLASS_COUNT),
        nn.LogSoftmax(dim=1),
    )
    printed = [
        repr(layer) for layer in model.head.modules() if not isinstance(layer, nn.Sequential)
    ]
    settings = {"head": printed, "num_attention_heads": 3}
    folder = record("head_arguments", randomise(model), one_size(), **settings)
    save_file(model.state_dict(), folder / "model.safetensors")


def pickled_classifier() -> None:
    model = narrow_densenet()
    model.classifier = nn.Sequential(
        OrderedDict(
            second=nn.Linear(8, 8),
            act=nn.ELU(0.5),
            dropout=nn.Dropout(),
            first=nn.Linear(8, CLASS_COUNT),
            output=nn.LogSoftmax(dim=1),
        )
    )
    checkpoint = {"classifier": model.classifier, "state_dict": enliven(model).state_dict()}
    torch.save(checkpoint, record("head_pickled", model, any_size()) / "checkpoint.pth")


class Transfer(lightning.LightningModule):
    def __init__(self, classes: Any) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.feature_extractor = nn.Sequential(*list(narrow_resnet().children())[:-1])
        self.classifier = nn.Linear(8, len(classes))
        self.criterion = nn.CrossEntropyLoss(torch.ones(len(classes)))

    def forward(self, x: Tensor) -> Tensor:
        self.feature_extractor.eval()
        with torch.no_grad():
            representations = self.feature_extractor(x).flatten(1)
        return self.classifier(representations)

    def training_step(self, batch: tuple[Tensor, Tensor], _: int) -> Tensor:
        return self.criterion(self(batch[0]), batch[1])

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.classifier.parameters())


def in_lightning() -> None:
    module = Transfer(np.array(CLASSES))
    batches = [(torch.randn(2, 3, 32, 32), torch.tensor([0, 3]))] * 3
    trainer = lightning.Trainer(max_epochs=1, barebones=True)
    trainer.fit(module, iter(batches))
    folder = record("head_lightning", module, any_size(), head=["Linear"])
    trainer.save_checkpoint(folder / "last.ckpt")


class Attributes(nn.Module):
    """Its layers are called in another order than they were made in."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.out = nn.Linear(8, CLASS_COUNT)
        self.hidden = nn.Linear(8, 8)
        self.act = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.act(self.hidden(self.backbone(x))))


def save_safetensors(folder: Path, model: nn.Module) -> None:
    save_file(model.state_dict(), folder / "model.safetensors")


def wrapped_backbones() -> None:
    backbone = narrow_resnet()
    backbone.fc = nn.Identity()
    model: nn.Module = randomise(Attributes(backbone))
    head = ["hidden: Linear", "SiLU", "out: Linear"]
    save_safetensors(record("head_attributes", model, any_size(), head=head), model)
    torch.save(model.state_dict(), REFUSED / "head_attributes.pt")
    parts = {"normalize": nn.Identity(), "backbone": backbone, "fc": nn.Linear(8, 2)}
    torch.save(nn.ModuleDict(parts).state_dict(), REFUSED / "head_after_normalize.pt")
    preceded = nn.Sequential(nn.Tanh(), backbone, nn.Linear(8, 2)).state_dict()
    torch.save(dict(preceded), REFUSED / "head_after_layer.pt")
    scaled = Attributes(backbone).state_dict() | {"temperature": torch.ones(1)}
    torch.save(scaled, REFUSED / "head_with_parameter.pt")

    # torchvision's DenseNet leaves the last ReLU to its forward(), so these features have none.
    pooling = [nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.BatchNorm1d(8)]
    model = enliven(nn.Sequential(narrow_densenet().features, *pooling, nn.Linear(8, CLASS_COUNT)))
    save_state(
        "head_own_pool",
        model,
        any_size(),
        head=["AdaptiveMaxPool2d", "Flatten", "BatchNorm1d", "Linear"],
    )


class TextClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = text.make("BertModel")
        self.drop = nn.Dropout()
        self.out = nn.Linear(16, CLASS_COUNT)

    def forward(self, **tokens: Tensor) -> dict[str, Tensor]:
        return {"logits": self.out(self.drop(self.bert(**tokens).last_hidden_state[:, 0]))}


def text_heads() -> None:
    model = TextClassifier()
    head = ["last_hidden_state[:, 0]", "Dropout", "Linear"]
    folder = save_state("head_first_token", model, text.sentences(model.bert.config), head=head)
    model.bert.config.save_pretrained(folder)

    bert = text.make("BertForSequenceClassification")
    bert.classifier = nn.Sequential(nn.Linear(16, 6), nn.Mish(), nn.Linear(6, len(text.LABELS)))
    requests = text.sentences(bert.config)
    bert.save_pretrained(record("head_bert", bert, requests, head=["Linear", "Mish", "Linear"]))


GROUPS = [replaced_classifiers, pickled_classifier, in_lightning, wrapped_backbones, text_heads]
