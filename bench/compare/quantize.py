"""Makes the peers' int8 models, as their manuals advise. Each argument is a model's folder."""

import sys
import tempfile
from pathlib import Path

import nncf
import onnx
import openvino
from onnxruntime import quantization
from safetensors.numpy import load_file
from workloads import Inputs, split_rows


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Inputs]) -> None:
        self.remaining = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self.remaining, None)


def quantize_dynamically(folder: Path) -> None:
    """ONNX Runtime's way for transformers."""
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # fused operators' outputs have none
    for name in ("model", "fused"):
        source, result = folder / f"{name}.onnx", folder / f"{name}-int8.onnx"
        quantization.quantize_dynamic(source, result, per_channel=True, extra_options=options)


def quantize_statically(folder: Path, samples: list[Inputs]) -> None:
    """Its way for convolutional networks. Its x86 kernels want unsigned activations."""
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "model.onnx")
        quantization.quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            folder / "model-int8.onnx",
            Reader(samples),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def quantize_with_nncf(folder: Path, samples: list[Inputs], is_text: bool) -> None:
    model = nncf.quantize(
        openvino.Core().read_model(folder / "model.onnx"),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if is_text else None,
    )
    openvino.save_model(model, folder / "nncf.xml", compress_to_fp16=False)


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        print(f"Quantizing {folder}", flush=True)
        samples = split_rows(load_file(folder / "calibration.safetensors"))
        is_text = "input_ids" in samples[0]
        if is_text:
            quantize_dynamically(folder)
        else:
            quantize_statically(folder, samples)
        quantize_with_nncf(folder, samples, is_text)


if __name__ == "__main__":
    main()
