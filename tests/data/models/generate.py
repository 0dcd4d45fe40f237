"""Makes the tiny models in this folder again, with PyTorch's results for them.

    "$(scripts/python-env)" tests/data/models/generate.py

served/NAME/ is a model folder, expected/NAME.safetensors holds its inputs and outputs, and
refused/ holds files that Brine must not serve. exported.py makes those named exported_*.
"""

import shutil

import adapters
import checkpoints
import embeddings
import sequential
import text
import torch
import transformers
import vision
from fixture import EXPECTED, REFUSED, SERVED


def main() -> None:
    transformers.logging.disable_progress_bar()
    for folder in (SERVED, EXPECTED, REFUSED):
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            if not path.name.startswith("exported_"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    modules = vision, text, embeddings, sequential, checkpoints, adapters
    for group in [group for module in modules for group in module.GROUPS]:
        torch.manual_seed(0)
        group()


if __name__ == "__main__":
    main()
