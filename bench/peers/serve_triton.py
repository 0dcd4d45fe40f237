"""Triton as PyTriton carries it: the real server and batcher, with only the Python back end."""

import os
import signal
import sysconfig
from typing import Any

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from safetensors.numpy import load_file
from tasks import HOST, Array, Job, job_from_command_line, load_task


def make_instance(job: Job) -> Any:
    """Each instance gets a thread, and ONNX Runtime frees the interpreter while it runs."""
    task = load_task(job)

    def infer(input: Array) -> dict[str, Array]:
        if job.task == "tensor":
            return {"output": task(input)}
        items = [item.decode() if job.task == "text" else item for item in input[:, 0]]
        return {"output": task(items)}

    return batch(infer)


def describe_input(job: Job) -> Tensor:
    if job.task == "tensor":
        shape = load_file(f"{job.folder}/single.safetensors")["input"].shape[1:]
        return Tensor(name="input", dtype=np.float32, shape=shape)
    return Tensor(name="input", dtype=object, shape=(1,))


def main() -> None:
    job = job_from_command_line()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it frees its shared memory
    # The back end must find this interpreter's library, rather than the system's.
    folders = [sysconfig.get_config_var("LIBDIR"), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    config = TritonConfig(
        http_address=HOST,
        http_port=job.port,
        allow_grpc=False,
        allow_metrics=False,
        exit_timeout_secs=5,
    )
    output_shape = (-1, -1) if job.task == "image" else (-1,)
    with Triton(config=config, workspace=os.path.abspath("workspace")) as triton:
        triton.bind(
            model_name="model",
            infer_func=[make_instance(job) for _ in range(job.worker_count)],
            inputs=[describe_input(job)],
            outputs=[Tensor(name="output", dtype=np.float32, shape=output_shape)],
            config=ModelConfig(max_batch_size=job.max_batch_size),
        )
        triton.serve()


if __name__ == "__main__":
    main()
