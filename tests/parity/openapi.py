"""Has schemathesis send requests made from /openapi.json, and check the replies against it."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from client import HOST, serve

DATA = Path(__file__).parents[1] / "data"
MODELS = DATA / "tasks" / "models"

# The other checks expect a schema to decide whether a request is good. Here the model has a say.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
]

# Each run fills in one model's name, so that requests get past the lookup.
RUNS = {
    "tagger": ["--exclude-operation-id-regex", "unload|unregister"],
    "birds": ["--include-path-regex", r"^/predictions/\{name\}$"],
    "moods": ["--include-path-regex", r"^/predictions/\{name\}$"],
    "embedder": ["--include-path-regex", r"^/predictions/\{name\}$"],
    "regressor": ["--include-path-regex", r"^/predictions/\{name\}$|/task$"],
    "stars": ["--include-operation-id-regex", "unload|unregister"],
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --openapi", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--examples", default="30", help="for each operation (30)")
    arguments = parser.parse_args()

    statuses = []
    for name, selection in RUNS.items():
        folders = [
            str(DATA / "rows" / "models" / model if model == "regressor" else MODELS / model)
            for model in {name, "embedder", "ranker"}
        ]
        with (
            serve(arguments.program, "--model-control", *folders) as server,
            tempfile.TemporaryDirectory() as folder,
        ):
            config = f'[parameters]\n"path.name" = "{name}"\n"path.version" = "1"\n'
            Path(folder, "schemathesis.toml").write_text(config)
            command = [str(Path(sys.executable).with_name("schemathesis")), "run", *selection]
            command += ["--checks", ",".join(CHECKS), "--max-examples", arguments.examples]
            command += ["--phases", "examples,coverage,fuzzing"]
            command.append(f"http://{HOST}:{server.port}/openapi.json")
            statuses.append(subprocess.run(command, cwd=folder, check=False).returncode)
    return 1 if any(statuses) else 0


if __name__ == "__main__":
    sys.exit(main())
