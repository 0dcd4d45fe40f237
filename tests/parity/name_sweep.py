"""Serves each of torchvision's and timm's convolutional networks and Swins, with random weights.

Brine must give the library's answer, or refuse the model.
"""

import argparse
import io
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import timm
import torch
import torchvision
from client import Server, serve
from images import predict
from parity import TOLERANCE, relative_error
from PIL import Image
from safetensors.torch import save_file
from timm.models._hub import save_config_for_hf
from torch import Tensor, nn

TORCHVISION_FAMILIES = (
    "mobilenet",
    "efficientnet",
    "convnext",
    "regnet",
    "densenet",
    "vgg",
    "swin",
)
TIMM_MODULES = (
    "efficientnet",
    "mobilenetv3",
    "hardcorenas",
    "convnext",
    "regnet",
    "densenet",
    "vgg",
    "swin_transformer",
    "swin_transformer_v2",
    "swin_transformer_v2_cr",
)
GIANT_WEIGHT_COUNT = 40_000_000
CLASS_COUNT = 10
EMPTY = torch.empty
# Each side is odd at some strides and even at others.
SHAPE = (2, 3, 70, 97)
REFUSAL_CODES = (b'"unsupported_operation"', b'"invalid_checkpoint"')


def list_names() -> list[str]:
    own = torchvision.models.list_models(torchvision.models)
    names = [f"torchvision/{name}" for name in own if name.startswith(TORCHVISION_FAMILIES)]
    return names + [
        f"timm/{name}" for module in TIMM_MODULES for name in timm.list_models(module=module)
    ]


def create(name: str) -> Any:
    library, architecture = name.split("/")
    if library == "timm":
        return timm.create_model(architecture, num_classes=CLASS_COUNT)
    return torchvision.models.get_model(architecture, num_classes=CLASS_COUNT)


def make_placeholder(*sizes: Any, **options: Any) -> Tensor:
    return EMPTY(*sizes, **options | {"device": "meta"})


def count_backbone_weights(name: str) -> int:
    # A RegNet computes its widths with tensors, so only the weights may be left without values.
    with mock.patch("torch.empty", make_placeholder):
        weights = create(name).state_dict()
    heads = ("classifier", "pre_logits")
    return sum(tensor.numel() for key, tensor in weights.items() if not key.startswith(heads))


def randomise(model: nn.Module) -> None:
    """Give the model weights with which every layer and the input itself show in the result."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1 and not name.endswith("bias") or name.endswith("layer_scale"):
            parameter.uniform_(0.3, 0.7)
        elif parameter.dim() == 1:
            parameter.normal_(0.2, 0.2)
        elif parameter.dim() != 3:
            parameter.uniform_(-1, 1).mul_((4 / parameter[0].numel()) ** 0.5)
    model.eval()
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(torch.randn(4, 3, 64, 64))
    # A channel that hardly varied in so few pixels would amplify rounding.
    for norm in norms:
        norm.running_var.add_(0.1 * norm.running_var.mean())
    model.eval()


def save_forms(name: str, model: Any, folder: Path) -> Iterator[tuple[str, Path]]:
    """Only the first form lists its submodules, and only the last names its architecture."""
    torch.save(model.state_dict(), folder / "weights.pth")
    yield "state dict", folder / "weights.pth"
    (folder / "weights.pth").unlink()
    save_file(model.state_dict(), folder / "model.safetensors")
    yield "safetensors", folder
    if name.startswith("timm/"):
        save_config_for_hf(model, folder / "config.json")
    else:
        (folder / "brine.json").write_text(json.dumps({"architecture": name.split("/")[1]}))
    yield "named", folder


def recipe_error(server: Server, name: str, model: nn.Module) -> float:
    """Compare an image's probabilities with those after torchvision's first published transform."""
    weights = next(iter(torchvision.models.get_model_weights(name.split("/")[1])))
    pixels = torch.randint(256, (40, 50, 3), dtype=torch.uint8)
    image = Image.fromarray(pixels.numpy())
    file = io.BytesIO()
    image.save(file, "PNG")
    expected = model(weights.transforms()(image)[None])[0].softmax(0)
    top = predict(server, file.getvalue())
    return max(abs(value - float(expected[int(label)])) for label, value in top.items())


def judge(program: Path, name: str) -> dict[str, float | None]:
    """Return each form's error, or None where Brine refused it."""
    torch.manual_seed(0)
    model = create(name)
    randomise(model)
    image: Tensor = torch.randn(SHAPE)
    if name.startswith("timm/swin"):  # these take only their own size
        image = torch.randn(1, *model.pretrained_cfg["input_size"])
    expected = model(image).numpy()
    errors: dict[str, float | None] = {}
    with tempfile.TemporaryDirectory() as folder:
        for form, path in save_forms(name, model, Path(folder)):
            errors[form] = None
            try:
                with serve(program, f"model={path}", "--threads", "1") as server:
                    errors[form] = float("inf")
                    actual = server.infer("model", {"input": image.numpy()})["output"]
                    error = relative_error(actual, expected, {})
                    if name.startswith("torchvision/") and form == "state dict":
                        error = max(error, recipe_error(server, name, model))
                    errors[form] = error
            except RuntimeError as failure:
                if errors[form] is not None or not is_refusal(program, path):
                    print(failure, file=sys.stderr)
                    errors[form] = float("inf")
    if errors["named"] is None and errors["safetensors"] is not None:
        print(f"{name} is served bare, but refused by its name", file=sys.stderr)
        errors["named"] = float("inf")
    return errors


def is_refusal(program: Path, path: Path) -> bool:
    """Tell a model that Brine declines from one on which it fails."""
    report = subprocess.run([program, "inspect", path, "--json"], capture_output=True, check=False)
    return report.returncode == 0 and any(code in report.stdout for code in REFUSAL_CODES)


def verdict(error: float | None) -> str:
    if error is None:
        return "refused"
    return "right" if error <= TOLERANCE else "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --names", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="only the names that match this expression")
    parser.add_argument(
        "--most-weights",
        type=float,
        default=GIANT_WEIGHT_COUNT,
        help="skip the models whose backbones have more weights (default: %(default)g)",
    )
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    counts: dict[tuple[str, str], Counter[str]] = {}
    worst = 0.0
    skipped_count = 0
    for name in filter(re.compile(arguments.only).search, list_names()):
        if count_backbone_weights(name) > arguments.most_weights:
            skipped_count += 1
            continue
        errors = judge(arguments.program, name)
        cells = ("refused" if error is None else f"{error:.1e}" for error in errors.values())
        print(f"{name:45}", *(f"{cell:>9}" for cell in cells), flush=True)
        for form, error in errors.items():
            counts.setdefault((name.split("/")[0], form), Counter())[verdict(error)] += 1
            worst = max(worst, error or 0)

    print("\n| Library | File | Right | Refused | Wrong |\n|---|---|---|---|---|")
    for (library, form), count in counts.items():
        print(f"| {library} | {form} | {count['right']} | {count['refused']} | {count['wrong']} |")
    print(f"\nThe worst error is {worst:.1e}. {skipped_count} larger models were skipped.")
    return 0 if counts and worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
