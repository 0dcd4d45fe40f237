"""Writes a BERT as GGUF into the current folder, and becomes llama.cpp's server."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file
from tasks import HOST, job_from_command_line

GGUF_PATH = "model.gguf"


def add_vocabulary(writer: gguf.GGUFWriter, tokens: list[str]) -> None:
    """llama.cpp marks the pieces that start a word, and WordPiece those that do not."""
    special = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [
            token if token in special else token[2:] if token.startswith("##") else f"▁{token}"
            for token in tokens
        ]
    )
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )


def convert(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(GGUF_PATH, "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    add_vocabulary(writer, (folder / "vocab.txt").read_text().splitlines())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, array in load_file(folder / "model.safetensors").items():
        if not name.startswith("pooler.") and not name.endswith("position_ids"):
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight", ".bias"]), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    job = job_from_command_line()
    program = shutil.which("llama-server") or sys.exit("llama-server is not installed")
    convert(Path(job.folder, "model"))
    options = {
        "--host": HOST,
        "--port": job.port,
        "--model": GGUF_PATH,
        "--threads": job.thread_count,
        "--parallel": job.max_batch_size,
        "--ctx-size": 512 * job.max_batch_size,
        "--threads-http": 40,  # a connection holds one
        "--cache-ram": 0,
        "--verbosity": 1,  # errors
    }
    arguments = [str(word) for pair in options.items() for word in pair]
    command = [program, "--embeddings", "--offline", "--no-ui", "--reuse-port", *arguments]
    os.environ["OMP_NUM_THREADS"] = str(job.thread_count)  # for MKL
    for _ in range(job.worker_count - 1):
        subprocess.Popen(command)
    os.execv(program, command)


if __name__ == "__main__":
    main()
