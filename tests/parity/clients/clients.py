"""Runs other projects' clients, unchanged, against Brine, and compares the answers with PyTorch's.

perf_analyzer, grpcurl and promtool are looked for on the PATH.
"""

import argparse
import asyncio
import base64
import csv
import json
import shutil
import subprocess
import sys
import tempfile
import traceback
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import kserve
import numpy as np
import tritonclient.http as triton
from client import DATATYPES, HOST, free_port, serve
from client_cases import AWKWARD_NAME, CASES, DIGITS, FIXTURES, ROOT, TOLERANCE, Case
from text_clients import TEXT_CHECKS
from tritonclient.utils import InferenceServerException

# promtool's objections to Triton's names, which dashboards depend on.
NAMING_REMARKS = ('"_total" suffix', "abbreviated units", '"_count" suffix')


@dataclass
class Target:
    program: Path
    http: str
    grpc: str


def triton_inputs(case: Case, *, binary: bool = True) -> list[Any]:
    return [
        triton.InferInput(name, x.shape, DATATYPES[x.dtype.name]).set_data_from_numpy(x, binary)
        for name, x in case.inputs.items()
    ]


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except InferenceServerException as error:
        return str(error)
    raise AssertionError("the call was not refused")


def check_triton_metadata(client: Any) -> None:
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("digits", "1") and client.is_model_ready(AWKWARD_NAME)
    assert not client.is_model_ready("cats")
    assert "statistics" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("digits")["inputs"][0]["shape"] == [-1, 1, 8, 8]
    assert client.get_model_config("digits")["input"][0]["dims"] == [1, 8, 8]


def check_triton_inference(client: Any, case: Case) -> None:
    for binary in (True, False):
        inputs = triton_inputs(case, binary=binary)
        outputs = [triton.InferRequestedOutput(case.output_name, binary)]
        for coding in (None, "gzip", "deflate"):
            result = client.infer(
                case.model,
                inputs,
                outputs=outputs,
                request_compression_algorithm=coding,
                response_compression_algorithm=coding,
            )
            case.check(result.as_numpy(case.output_name))
    pending = [
        client.async_infer(
            case.model, triton_inputs(case), request_id=str(i), priority=i % 3, timeout=60_000_000
        )
        for i in range(32)
    ]
    for i, request in enumerate(pending):
        result = request.get_result()
        assert result.get_response()["id"] == str(i)
        case.check(result.as_numpy(case.output_name))


def check_triton_classification(client: Any, case: Case) -> None:
    best = np.argsort(-case.expected)[:, :2]
    for binary in (True, False):
        outputs = [triton.InferRequestedOutput(case.output_name, binary, class_count=2)]
        result = client.infer(case.model, triton_inputs(case), outputs=outputs)
        classes = result.as_numpy(case.output_name)
        assert classes.shape == best.shape
        for (row, rank), text in np.ndenumerate(classes):
            value, index, *label = (text.decode() if binary else text).split(":")
            assert int(index) == best[row, rank]
            assert abs(float(value) - case.expected[row, int(index)]) <= TOLERANCE
            assert case is not DIGITS or label == [("seven", "two")[rank]]


def check_triton_statistics(client: Any) -> None:
    before = client.get_inference_statistics("digits")["model_stats"][0]
    client.infer("digits", triton_inputs(DIGITS))
    after = client.get_inference_statistics("digits", "1")["model_stats"][0]
    assert after["inference_count"] == before["inference_count"] + len(DIGITS.expected)
    assert after in client.get_inference_statistics()["model_stats"]


def check_triton_repository(client: Any) -> None:
    client.unload_model("digits")
    states = {row["name"]: row["state"] for row in client.get_model_repository_index()}
    assert states["digits"] == "UNAVAILABLE" and not client.is_model_ready("digits")
    client.load_model("digits")
    DIGITS.check(client.infer("digits", triton_inputs(DIGITS)).as_numpy("output"))
    assert "'config' is not supported" in refusal(lambda: client.load_model("digits", config="{}"))


def check_triton_errors(client: Any) -> None:
    inputs = triton_inputs(DIGITS)
    assert "no model named 'cats'" in refusal(lambda: client.infer("cats", inputs))
    assert "[503]" in refusal(lambda: client.infer("digits", inputs, timeout=1))
    assert "'sequence_id'" in refusal(lambda: client.infer("digits", inputs, sequence_id=1))
    assert "it has 'input_ids'" in refusal(
        lambda: client.infer("bert_sequence", inputs, response_compression_algorithm="gzip")
    )


def check_tritonclient(target: Target) -> str:
    with triton.InferenceServerClient(target.http, concurrency=8) as client:
        check_triton_metadata(client)
        for case in CASES:
            check_triton_inference(client, case)
            check_triton_classification(client, case)
        check_triton_statistics(client)
        check_triton_repository(client)
        check_triton_errors(client)
    script = Path(__file__).with_name("triton_grpc.py")
    subprocess.run([sys.executable, script, target.program, target.http, target.grpc], check=True)
    return f"version {version('tritonclient')}"


async def check_kserve_v1(url: str) -> None:
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v1"))
    assert await client.is_server_live(url) and await client.is_model_ready(url, "digits")
    for case in CASES:
        rows = range(len(case.expected))
        instances = [{name: x[row].tolist() for name, x in case.inputs.items()} for row in rows]
        case.check((await client.infer(url, {"instances": instances}, case.model))["predictions"])
    await client.close()


def kserve_inputs(case: Case, *, binary: bool) -> list[Any]:
    inputs = []
    for name, x in case.inputs.items():
        inputs.append(kserve.InferInput(name, list(x.shape), DATATYPES[x.dtype.name]))
        inputs[-1].set_data_from_numpy(x, binary)
    return inputs


async def check_kserve_v2(url: str) -> None:
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "digits")
    for case in CASES:
        for binary in (True, False):
            inputs = kserve_inputs(case, binary=binary)
            parameters = {"binary_data_output": binary}
            request = kserve.InferRequest(case.model, inputs, parameters=parameters)
            case.check((await client.infer(url, request, case.model)).outputs[0].as_numpy())
    errors = await asyncio.gather(client.infer(url, {}, "cats"), return_exceptions=True)
    assert str(errors[0]).startswith("there is no model named 'cats'"), errors
    await client.close()


async def check_kserve_grpc(address: str) -> None:
    async with kserve.InferenceGRPCClient(address) as client:
        assert await client.is_server_live() and await client.is_server_ready()
        assert await client.is_model_ready("digits") and not await client.is_model_ready("cats")
        for case in CASES:
            for binary in (True, False):
                request = kserve.InferRequest(case.model, kserve_inputs(case, binary=binary))
                case.check((await client.infer(request)).outputs[0].as_numpy())


def check_kserve(target: Target) -> str:
    asyncio.run(check_kserve_v1(f"http://{target.http}"))
    asyncio.run(check_kserve_v2(f"http://{target.http}"))
    asyncio.run(check_kserve_grpc(target.grpc))
    return f"version {version('kserve')}"


def run(program: str, *arguments: str, stdin: str = "") -> tuple[int, str]:
    path = shutil.which(program)
    assert path, f"{program} is not on the PATH: see CONTRIBUTING.md"
    result = subprocess.run(
        [path, *arguments], input=stdin, capture_output=True, text=True, timeout=300, check=False
    )
    return result.returncode, result.stdout + result.stderr


def check_perf_analyzer(target: Target) -> str:
    """It sends made-up data and does not look at the values that come back."""
    loads = [
        "-m digits",
        "-m digits -b 4 --async --concurrency-range 8",
        "-m bert_sequence --input-data zero --shape input_ids:16 --shape attention_mask:16"
        " --shape token_type_ids:16",
    ]
    over_http = [*loads, "-m digits --input-tensor-format json --output-tensor-format json"]
    over_grpc = [
        *loads,
        "-m digits --streaming --async --concurrency-range 8",
        "-m digits -b 32 --grpc-compression-algorithm gzip",
    ]
    runs = [f"-u {target.http} {load}" for load in over_http]
    runs += [f"-u {target.grpc} -i grpc {load}" for load in over_grpc]
    for arguments in runs:
        with tempfile.NamedTemporaryFile("r", suffix=".csv") as report:
            common = f"-p 300 --stability-percentage 999 -f {report.name}"
            status, output = run("perf_analyzer", *common.split(), *arguments.split())
            assert status == 0 and "Successful request count" in output, output
            assert float(next(csv.DictReader(report))["Inferences/Second"]) > 0, output
    return f"{len(runs)} runs"


def check_grpcurl(target: Target) -> str:
    """It has no .proto file, and learns every message by reflection."""

    def grpcurl(*arguments: str, body: str = "", expected_status: int = 0) -> str:
        sending = ["-d", "@"] if body else []
        status, output = run("grpcurl", "-plaintext", *sending, target.grpc, *arguments, stdin=body)
        assert status == expected_status, output
        return output

    service = "inference.GRPCInferenceService"
    assert service in grpcurl("list").split() and "rpc ModelStreamInfer" in grpcurl("describe")
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    config = json.loads(grpcurl(f"{service}/ModelConfig", body='{"name": "digits"}'))["config"]
    assert config["input"][0]["dataType"] == "TYPE_FP32"
    pixels = DIGITS.inputs["input"]
    contents = {"fp32_contents": pixels.ravel().tolist()}
    tensor = {"name": "input", "datatype": "FP32", "shape": pixels.shape, "contents": contents}
    body = json.dumps({"model_name": "digits", "inputs": [tensor]})
    reply = json.loads(grpcurl(f"{service}/ModelInfer", body=body))
    scores = np.frombuffer(base64.b64decode(reply["rawOutputContents"][0]), np.float32)
    DIGITS.check(scores.reshape(DIGITS.expected.shape))
    assert grpcurl(f"{service}/ModelStreamInfer", body=body * 3).count("rawOutputContents") == 3
    # Its status is 64 more than gRPC's.
    assert "NotFound" in grpcurl(f"{service}/ModelMetadata", body="{}", expected_status=69)
    return run("grpcurl", "-version")[1].strip()


def check_promtool(target: Target) -> str:
    with urllib.request.urlopen(f"http://{target.http}/metrics") as response:
        page = response.read().decode()
    status, output = run("promtool", "check", "metrics", stdin=page)
    assert status in (0, 3), output  # 3 is for remarks on style
    remarks = output.splitlines()
    for remark in remarks:
        assert remark.startswith("nv_inference_") and remark.endswith(NAMING_REMARKS), remark
    return f"{len(remarks)} remarks on Triton's names"


CHECKS = {
    "tritonclient": check_tritonclient,
    "KServe": check_kserve,
    "perf_analyzer": check_perf_analyzer,
    "grpcurl": check_grpcurl,
    "promtool": check_promtool,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/parity --clients", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=[*CHECKS, *TEXT_CHECKS], help="run one client")
    arguments = parser.parse_args()

    digits = ROOT / "examples/digits"
    models = [str(digits), f"{AWKWARD_NAME}={digits}"]
    models += [str(FIXTURES / "served" / case.model) for case in CASES if case is not DIGITS]
    failure_count = 0
    grpc_port = free_port()
    with serve(arguments.program, "--model-control", f"--grpc-port={grpc_port}", *models) as server:
        target = Target(arguments.program, f"{HOST}:{server.port}", f"{HOST}:{grpc_port}")
        for name in [arguments.only] if arguments.only else [*CHECKS, *TEXT_CHECKS]:
            try:
                note = CHECKS[name](target) if name in CHECKS else TEXT_CHECKS[name](target.program)
                print(f"{name}: passed, {note}", flush=True)
            except Exception:
                print(f"{name}: FAILED\n{traceback.format_exc()}", flush=True)
                failure_count += 1
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
