"""Saves PyTorch's recorded answers again in the forms that `brine check --against` takes.

"$(scripts/python-env)" tests/data/check/generate.py
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import BatchEncoding
from transformers.modeling_outputs import BaseModelOutputWithPooling

HERE = Path(__file__).parent
EXPECTED = HERE.parent / "models" / "expected"


def recorded(fixture: str, prefix: str) -> dict[str, torch.Tensor]:
    tensors = load_file(EXPECTED / f"{fixture}.safetensors")
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def save(name: str, inputs: object, outputs: object) -> None:
    torch.save({"inputs": inputs, "outputs": outputs}, HERE / f"{name}.pt")


def main() -> None:
    x = recorded("sequential_mlp", "0.input.")["input"]
    y = recorded("sequential_mlp", "0.output.")["output"]
    save("tensors", x, y)
    save("lists", (x.double(),), [torch.nn.Parameter(y)])
    save("off_by_a_hundredth", x, y * 1.01)
    save("unknown_name", x, {"scores": y})
    save("wrong_shape", x, y[..., 1:])

    inputs = recorded("bert_bare", "1.input.")
    assert not inputs["attention_mask"].all()
    outputs = recorded("bert_bare", "1.output.")
    save("dicts", inputs, {"pooler_output": outputs["pooler_output"]})
    save("transformers_objects", BatchEncoding(inputs), BaseModelOutputWithPooling(**outputs))


if __name__ == "__main__":
    main()
