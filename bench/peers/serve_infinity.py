"""Lays out the model in the current folder, and becomes Infinity, with its engine for CPUs."""

import os
import sys
from pathlib import Path

from tasks import HOST, job_from_command_line


def main() -> None:
    job = job_from_command_line()
    for path in Path(job.folder, "model").glob("*.json"):
        Path(path.name).symlink_to(path)
    Path("model.onnx").symlink_to(Path(job.folder, "fused.onnx"))
    program = str(Path(sys.executable).with_name("infinity_emb"))
    arguments = [
        f"--host={HOST}",
        f"--port={job.port}",
        "--url-prefix=/v1",
        "--log-level=warning",  # or it logs every request
        "--model-id=.",  # from any other path, Optimum does not find the graph
        "--device=cpu",
        "--engine=optimum",
        "--onnx-disable-optimize",  # the graph has been through that optimizer
        "--pooling-method=mean",
        f"--batch-size={job.max_batch_size}",
        "--no-model-warmup",  # the check of its answers is one
    ]
    os.environ |= {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "INFINITY_HOME": os.getcwd()}
    os.execv(program, [program, "v2", *arguments])


if __name__ == "__main__":
    main()
