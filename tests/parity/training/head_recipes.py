"""Transfer learning as torchvision's, timm's and Lightning's tutorials do it: a known backbone
under a head of the user's own, with the labels in the checkpoint."""

import io
import json
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import skimage.data
import timm
import torch
import torchmetrics
import transformers
from PIL import Image
from safetensors.torch import save_file
from sklearn.preprocessing import LabelEncoder
from tasks.task_checks import TEXTS, Check, Exchange, Prepared, download
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

PHOTOGRAPHS = {"cat": "chelsea", "café": "coffee", "rocket": "rocket"}
CLASS_COUNT = len(PHOTOGRAPHS)
STATISTICS = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
RECIPE = {"size": 256, "crop": 224, **STATISTICS}
TRANSFORM = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(**STATISTICS),
    ]
)
TWO_LAYERS = ["Linear", "ReLU", "Dropout", "Linear"]
POOL = "AdaptiveAvgPool2d(1)"

Scores = Callable[[Tensor], Tensor]
SOFTMAX: Scores = partial(torch.softmax, dim=1)


def pictures(scratch: Path) -> Any:
    """An ImageFolder, and an empty folder for the model beside it."""
    torch.manual_seed(0)
    (scratch / "model").mkdir()
    for label, name in PHOTOGRAPHS.items():
        (scratch / "data" / label).mkdir(parents=True)
        picture = Image.fromarray(getattr(skimage.data, name)())
        picture.save(scratch / "data" / label / "0.png")
        picture.rotate(90, expand=True).save(scratch / "data" / label / "1.jpg")
    return datasets.ImageFolder(scratch / "data", TRANSFORM)


def settle_norms(model: nn.Module) -> None:
    """So few steps would leave the running statistics near their start, and the scores flat."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = None


def train(model: nn.Module, data: Any) -> Any:
    """Trains the last layers, as the tutorials do with a frozen backbone."""
    settle_norms(model)
    for parameter in list(model.parameters())[:-4]:
        parameter.requires_grad = False
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    for images, targets in DataLoader(data, batch_size=3, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.train()(images), targets).backward()
        optimizer.step()
    return optimizer


def answer(scores: Tensor, labels: Any) -> dict[str, float]:
    return {str(labels[index]): scores[index].item() for index in scores.argsort(descending=True)}


def prepared(
    scratch: Path, model: nn.Module, data: Any, scores: Scores = SOFTMAX, **settings: Any
) -> Prepared:
    if settings:
        (scratch / "model" / "brine.json").write_text(json.dumps(settings))
    exchanges: list[Exchange] = []
    for path, _ in data.samples[1:5]:
        file = Path(path).read_bytes()
        with torch.no_grad():
            output = model.eval()(TRANSFORM(Image.open(io.BytesIO(file)).convert("RGB"))[None])
        exchanges.append(("/predictions/model", file, answer(scores(output)[0], data.classes)))
    return scratch / "model", exchanges


def two_layers(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, CLASS_COUNT))


def create(name: str, **options: Any) -> Any:
    if name.startswith("timm/"):
        return timm.create_model(name.removeprefix("timm/"), **options)
    return models.get_model(name, **options)


def replaced(name: str, layer: str, width: int, scratch: Path, **settings: Any) -> Prepared:
    data = pictures(scratch)
    model = create(name)
    head = two_layers(width)
    layers = settings.pop("head", TWO_LAYERS)
    if layers[0] == POOL:
        head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head)
    model.set_submodule(layer, head)
    optimizer = train(model, data)
    checkpoint = {
        "model_state_dict": model.state_dict(),
        "optimizer_state_dict": optimizer.state_dict(),
        "class_to_idx": data.class_to_idx,
    }
    torch.save(checkpoint, scratch / "model" / "checkpoint.pth")
    return prepared(scratch, model, data, head=layers, preprocessing=RECIPE, **settings)


def with_arguments(scratch: Path) -> Prepared:
    """The list is what print(model.fc) shows, and safetensors keeps no list of submodules."""
    data = pictures(scratch)
    model = create("resnet18")
    model.fc = nn.Sequential(
        nn.BatchNorm1d(512, eps=0.1),
        nn.Linear(512, 32, bias=False),
        nn.LeakyReLU(0.3),
        nn.LayerNorm(32, eps=0.1),
        nn.GELU("tanh"),
        nn.Linear(32, 32),
        nn.PReLU(32),
        nn.ELU(0.5),
        nn.Linear(32, CLASS_COUNT),
        nn.Sigmoid(),
    )
    train(model, data)
    save_file(model.state_dict(), scratch / "model" / "model.safetensors")
    (scratch / "model" / "labels.txt").write_text("\n".join(data.classes))
    return prepared(scratch, model, data, torch.clone, head=str(model.fc).splitlines()[1:-1])


def named_classifier(scratch: Path, saves_classifier: bool) -> Prepared:
    """A much-copied recipe names the layers, ends in a log-softmax, and pickles the classifier."""
    data = pictures(scratch)
    model = create("densenet121")
    model.classifier = nn.Sequential(
        OrderedDict(
            fc1=nn.Linear(1024, 32),
            relu=nn.ReLU(),
            dropout=nn.Dropout(0.2),
            fc2=nn.Linear(32, CLASS_COUNT),
            output=nn.LogSoftmax(dim=1),
        )
    )
    train(model, data)
    checkpoint = {"state_dict": model.state_dict(), "class_to_idx": data.class_to_idx}
    if saves_classifier:
        torch.save(checkpoint | {"classifier": model.classifier}, scratch / "model" / "model.pth")
        return prepared(scratch, model, data, torch.exp)
    torch.save(checkpoint, scratch / "model" / "model.pth")
    return prepared(scratch, model, data, torch.exp, head=[*TWO_LAYERS, "LogSoftmax"])


def pickled_model(name: str, layer: str, width: int, scratch: Path, **settings: Any) -> Prepared:
    data = pictures(scratch)
    model = create(name)
    model.set_submodule(layer, two_layers(width))
    train(model, data)
    model.class_to_idx = data.class_to_idx
    torch.save(model, scratch / "model" / "model.pth")
    return prepared(scratch, model, data, **settings)


class Transfer(lightning.LightningModule):
    """The module of Lightning's guide to transfer learning."""

    def __init__(self, backbone: nn.Module, head: nn.Module, classes: Any, pools: bool) -> None:
        super().__init__()
        self.save_hyperparameters("classes")
        self.feature_extractor = backbone
        self.classifier = head
        self.pools = pools
        self.criterion = nn.CrossEntropyLoss(torch.ones(CLASS_COUNT))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=CLASS_COUNT)

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            x = self.feature_extractor(x)
        x = nn.functional.adaptive_max_pool2d(x, 1) if self.pools else x
        return self.classifier(x.flatten(1))

    def training_step(self, batch: tuple[Tensor, Tensor], _: int) -> Tensor:
        scores = self(batch[0])
        self.log("accuracy", self.accuracy(scores, batch[1]))
        return self.criterion(scores, batch[1])

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.classifier.parameters(), lr=1e-4)


def children(name: str, end: int) -> nn.Module:
    return nn.Sequential(*list(create(name).children())[:end])


def headless(name: str, layer: str) -> nn.Module:
    model = create(name)
    model.set_submodule(layer, nn.Identity())
    return model


def in_lightning(
    backbone: Callable[[], nn.Module], width: int, head: list[str], scratch: Path, **settings: Any
) -> Prepared:
    data = pictures(scratch)
    layers = two_layers(width) if "ReLU" in head else nn.Linear(width, CLASS_COUNT)
    classes = LabelEncoder().fit(data.classes).classes_
    module = Transfer(backbone(), layers, classes, pools="Pool" in head[0])
    settle_norms(module)
    trainer = lightning.Trainer(
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=lightning.pytorch.callbacks.ModelCheckpoint(scratch / "model"),
    )
    trainer.fit(module, DataLoader(data, batch_size=3, shuffle=True))
    return prepared(scratch, module, data, head=head, preprocessing=RECIPE, **settings)


def one_sequential(scratch: Path) -> Prepared:
    data = pictures(scratch)
    model = nn.Sequential(*children("resnet18", -1), nn.Flatten(), *two_layers(512))
    train(model, data)
    checkpoint = {
        "model": model.state_dict(),
        "meta": {"idx_to_class": dict(enumerate(data.classes))},
    }
    torch.save(checkpoint, scratch / "model" / "best.pt")
    return prepared(scratch, model, data, head=["Flatten", *TWO_LAYERS])


class TextClassifier(nn.Module):
    def __init__(self, encoder: Any, reads_pooler: bool) -> None:
        super().__init__()
        self.bert = encoder
        self.reads_pooler = reads_pooler
        self.drop = nn.Dropout(0.3)
        self.hidden = nn.Linear(encoder.config.hidden_size, 32)
        self.out = nn.Linear(32, CLASS_COUNT)

    def forward(self, **tokens: Tensor) -> Tensor:
        output = self.bert(**tokens)
        x = output.pooler_output if self.reads_pooler else output.last_hidden_state[:, 0]
        return self.out(self.hidden(self.drop(x)).tanh())


def text_encoder(features: str, scratch: Path) -> Prepared:
    torch.manual_seed(0)
    base = download("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = TextClassifier(transformers.AutoModel.from_pretrained(base), "pooler" in features)
    texts, labels = TEXTS[:CLASS_COUNT], ["letter", "praise", "blame"]
    tokens = tokenizer(texts, padding=True, return_tensors="pt")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(2):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.train()(**tokens), torch.arange(CLASS_COUNT)).backward()
        optimizer.step()
    torch.save({"state_dict": model.state_dict(), "class_names": labels}, scratch / "model.bin")
    tokenizer.save_pretrained(scratch)
    model.bert.config.save_pretrained(scratch)
    head = [features, "Dropout", "Linear", "Tanh", "Linear"]
    (scratch / "brine.json").write_text(json.dumps({"head": head}))
    with torch.no_grad():
        scores = SOFTMAX(model.eval()(**tokens))
    answers = [answer(row, labels) for row in scores]
    return scratch, [("/predictions/model", {"inputs": texts}, answers)]


def replacing(name: str, layer: str, width: int, **settings: Any) -> tuple[str, Check]:
    return f"head: {name}, new {layer}", partial(replaced, name, layer, width, **settings)


def cutting(name: str, end: int, width: int, *head: str, **settings: Any) -> tuple[str, Check]:
    check = partial(in_lightning, partial(children, name, end), width, [*head], **settings)
    return f"head: Lightning, {name}'s children[:{end}]", check


def holding(name: str, layer: str, width: int, *head: str) -> tuple[str, Check]:
    check = partial(in_lightning, partial(headless, name, layer), width, [*head])
    return f"head: Lightning, {name} without {layer}", check


MAX_POOL = "AdaptiveMaxPool2d(1)"
WITH_POOL = [POOL, "Flatten", *TWO_LAYERS]

CHECKS: dict[str, Check] = dict(
    [
        replacing("resnet18", "fc", 512),
        replacing("regnet_y_400mf", "fc", 440),
        replacing("densenet121", "classifier", 1024),
        replacing("mobilenet_v2", "classifier", 1280),
        replacing("mobilenet_v3_small", "classifier", 576),
        replacing("mobilenet_v3_small", "classifier.3", 1024),
        replacing("efficientnet_b0", "classifier", 1280),
        replacing("efficientnet_b0", "classifier.1", 1280),
        replacing("convnext_tiny", "classifier.2", 768),
        replacing("vgg11", "classifier", 25088),
        replacing("vit_b_32", "heads", 768),
        replacing("vit_b_32", "heads.head", 768),
        replacing("swin_t", "head", 768),
        replacing("timm/resnet18", "fc", 512),
        replacing("timm/tf_efficientnet_b0", "classifier", 1280, architecture="tf_efficientnet_b0"),
        replacing("timm/convnext_atto", "head.fc", 320),
        replacing("timm/convnext_atto", "head", 320, head=WITH_POOL),
        replacing("timm/regnetx_002", "head", 368, head=WITH_POOL),
        replacing("timm/vit_tiny_patch16_224", "head", 192),
        replacing("timm/swin_tiny_patch4_window7_224", "head.fc", 768),
        ("head: layers with arguments, in safetensors", with_arguments),
        ("head: named layers", partial(named_classifier, saves_classifier=False)),
        ("head: pickled beside the state dict", partial(named_classifier, saves_classifier=True)),
        ("head: resnet18 pickled whole", partial(pickled_model, "resnet18", "fc", 512)),
        (
            "head: mobilenet_v2 pickled whole",
            partial(pickled_model, "mobilenet_v2", "classifier", 1280, architecture="mobilenet_v2"),
        ),
        ("head: one Sequential with the backbone", one_sequential),
        cutting("resnet50", -1, 2048, "Linear"),
        cutting("resnet18", -2, 512, MAX_POOL, *TWO_LAYERS),
        cutting("regnet_y_400mf", -1, 440, "Linear"),
        cutting("efficientnet_b0", -1, 1280, *TWO_LAYERS),
        cutting("mobilenet_v2", -1, 1280, MAX_POOL, "Linear"),
        cutting("mobilenet_v3_small", -1, 576, "Linear"),
        cutting("densenet121", -1, 1024, MAX_POOL, "Linear"),
        cutting("convnext_tiny", -1, 768, "Linear"),
        cutting("vgg11", -1, 25088, "Linear"),
        cutting("swin_t", -1, 768, "Linear"),
        cutting("timm/resnet18", -1, 512, "Linear"),
        cutting("timm/efficientnet_b0", -1, 1280, "Linear", architecture="efficientnet_b0"),
        cutting("timm/mobilenetv3_small_050", -1, 1024, "Linear"),
        cutting("timm/convnext_atto", -1, 320, MAX_POOL, "Linear"),
        cutting("timm/regnetx_002", -1, 368, MAX_POOL, "Linear"),
        holding("resnet18", "fc", 512, *TWO_LAYERS),
        holding("efficientnet_b0", "classifier", 1280, "Linear"),
        holding("timm/vit_tiny_patch16_224", "head", 192, "Linear"),
        ("head: BERT's pooler", partial(text_encoder, "pooler_output")),
        ("head: BERT's first token", partial(text_encoder, "last_hidden_state[:, 0]")),
    ]
)
