"""Makes the tiny models in this folder again, with PyTorch's results for them.

    "$(scripts/python-env)" tests/data/models/generate.py [GROUP...]

served/NAME/ is a model folder, expected/NAME.safetensors holds its inputs and outputs, and
refused/ holds files that Brine must not serve. exported.py makes those named exported_*.
tuned/NAME/ is an adapter of a served model, with its results in expected/lora_NAME.safetensors.
A GROUP is a function in some module's GROUPS. Naming any makes only their models.
"""

import shutil
import sys

import adapters
import checkpoints
import convolutional
import detection
import embeddings
import lora_variants
import modern_text
import own_heads
import sequential
import swin
import text
import torch
import towers
import transformers
import vision
from fixture import EXPECTED, REFUSED, SERVED


def remove_models() -> None:
    for folder in (SERVED, EXPECTED, REFUSED):
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            if not path.name.startswith(("exported_", "torchscript_")):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def main() -> None:
    transformers.logging.disable_progress_bar()
    modules = (
        vision,
        convolutional,
        text,
        modern_text,
        embeddings,
        sequential,
        checkpoints,
        own_heads,
        adapters,
        towers,
        swin,
        detection,
        lora_variants,  # its bases are the models above
    )
    groups = [group for module in modules for group in module.GROUPS]
    names = set(sys.argv[1:])
    if unknown := names - {group.__name__ for group in groups}:
        sys.exit(f"no such group: {', '.join(sorted(unknown))}")
    if not names:
        remove_models()
    for group in groups:
        if not names or group.__name__ in names:
            torch.manual_seed(0)
            group()


if __name__ == "__main__":
    main()
