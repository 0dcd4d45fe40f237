"""Usage: triton_grpc.py PROGRAM HTTP_ADDRESS GRPC_ADDRESS

Checks tritonclient.grpc. It runs in a process of its own, as KServe declares the same messages.
"""

import asyncio
import json
import queue
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from client import DATATYPES, HOST, free_port
from client_cases import AWKWARD_NAME, CASES, DIGITS, ROOT, Case, digits_case
from google.protobuf import json_format
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

WAIT_S = 60


def inputs_of(case: Case) -> list[Any]:
    return [
        triton.InferInput(name, x.shape, DATATYPES[x.dtype.name]).set_data_from_numpy(x)
        for name, x in case.inputs.items()
    ]


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except InferenceServerException as error:
        return str(error)
    raise AssertionError("the call was not refused")


def check_metadata(client: Any, http_address: str) -> None:
    """Triton's own declarations must read each reply as they read HTTP's JSON."""

    def from_http(path: str, message: Any) -> Any:
        with urllib.request.urlopen(f"http://{http_address}/v2{path}") as response:
            return json_format.ParseDict(json.load(response), message)

    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("digits", "1") and client.is_model_ready(AWKWARD_NAME)
    assert not client.is_model_ready("cats")
    assert client.get_server_metadata() == from_http("", service_pb2.ServerMetadataResponse())
    for name in (case.model for case in CASES):
        metadata = from_http(f"/models/{name}", service_pb2.ModelMetadataResponse())
        config = from_http(f"/models/{name}/config", model_config_pb2.ModelConfig())
        assert client.get_model_metadata(name) == metadata
        assert client.get_model_config(name).config == config
    statistics = from_http("/models/stats", service_pb2.ModelStatisticsResponse())
    assert client.get_inference_statistics() == statistics
    assert statistics.model_stats[0].inference_count > 0


def check_inference(client: Any, case: Case) -> None:
    for coding in (None, "gzip", "deflate"):
        result = client.infer(case.model, inputs_of(case), compression_algorithm=coding)
        case.check(result.as_numpy(case.output_name))
    outputs = [triton.InferRequestedOutput(case.output_name, class_count=2)]
    classes = client.infer(case.model, inputs_of(case), outputs=outputs).as_numpy(case.output_name)
    indices = [[int(text.split(b":")[1]) for text in row] for row in classes]
    assert indices == np.argsort(-case.expected)[:, :2].tolist()

    results: queue.Queue[Any] = queue.Queue()
    for i in range(32):
        client.async_infer(
            case.model,
            inputs_of(case),
            lambda result, error: results.put(result or error),
            request_id=str(i),
            priority=i % 3,
            timeout=60_000_000,
            client_timeout=WAIT_S,
        )
    answered = [results.get(timeout=WAIT_S) for _ in range(32)]
    assert {result.get_response().id for result in answered} == {str(i) for i in range(32)}
    for result in answered:
        case.check(result.as_numpy(case.output_name))


def check_stream(client: Any, coding: str | None) -> None:
    results: queue.Queue[Any] = queue.Queue()
    client.start_stream(lambda result, error: results.put(result or error), None, None, coding)
    cases = [*CASES, Case("cats", DIGITS.inputs, "", None)] * 100
    for i, case in enumerate(cases):
        client.async_stream_infer(
            case.model, inputs_of(case), request_id=str(i), enable_empty_final_response=True
        )
    for i, case in enumerate(cases):
        result = results.get(timeout=WAIT_S)
        if case.model == "cats":
            assert "no model named 'cats'" in str(result)
            continue
        assert result.get_response().id == str(i)
        assert result.get_response().parameters["triton_final_response"].bool_param
        case.check(result.as_numpy(case.output_name))
    client.stop_stream()
    assert results.empty()


async def check_asyncio(address: str) -> None:
    async def requests() -> AsyncIterator[dict[str, Any]]:
        for case in CASES:
            yield {"model_name": case.model, "inputs": inputs_of(case)}

    async with triton_aio.InferenceServerClient(address) as client:
        one = digits_case(1)
        calls = [client.infer("digits", inputs_of(one)) for _ in range(600)]
        for result in await asyncio.gather(*calls):
            one.check(result.as_numpy("output"))
        streamed = [result async for result, _ in client.stream_infer(requests())]
        for case, result in zip(CASES, streamed, strict=True):
            case.check(result.as_numpy(case.output_name))


def check_stub(address: str) -> None:
    """Typed contents, and the error object."""
    fields = {"float32": "fp32_contents", "int64": "int64_contents"}
    with grpc.insecure_channel(address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        for case in CASES:
            request = service_pb2.ModelInferRequest(model_name=case.model)
            for name, x in case.inputs.items():
                contents = {fields[x.dtype.name]: x.ravel().tolist()}
                datatype = DATATYPES[x.dtype.name]
                request.inputs.add(name=name, datatype=datatype, shape=x.shape, contents=contents)
            case.check(triton.InferResult(stub.ModelInfer(request)).as_numpy(case.output_name))
        error = stub.ModelInfer.future(service_pb2.ModelInferRequest(model_name="é%")).exception()
        details = json.loads(dict(error.trailing_metadata())["brine-error"])
        assert error.code() == grpc.StatusCode.NOT_FOUND and details["code"] == "not_found"
        assert "'é%'" in error.details() and details["error"] == error.details()


def check_repository(client: Any) -> None:
    client.unload_model("digits")
    states = {row.name: row.state for row in client.get_model_repository_index().models}
    assert states["digits"] == "UNAVAILABLE" and not client.is_model_ready("digits")
    client.load_model("digits")
    assert "'config' is not supported" in refusal(lambda: client.load_model("digits", config="{}"))


def check_errors(client: Any) -> None:
    inputs = inputs_of(DIGITS)
    assert "NOT_FOUND] there is no model" in refusal(lambda: client.infer("cats", inputs))
    assert "DEADLINE_EXCEEDED" in refusal(lambda: client.infer("digits", inputs, timeout=1))
    assert "'sequence_id'" in refusal(lambda: client.infer("digits", inputs, sequence_id=1))
    assert "shared memory" in refusal(client.get_system_shared_memory_status)
    assert "UNIMPLEMENTED" in refusal(client.get_trace_settings)


def check_secure_server(program: str, folder: Path) -> None:
    """TLS and a key, a body past the limit, and a connection that was closed for being idle."""
    certificate, key, keys = folder / "certificate.pem", folder / "key.pem", folder / "keys"
    keys.write_text("secret\n")
    making = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {certificate}"
    naming = f"-subj /CN=brine -addext subjectAltName=IP:{HOST}"
    subprocess.run([*making.split(), *naming.split()], check=True, capture_output=True)
    port = free_port()
    flags = f"--host {HOST} --port 0 --grpc-port {port} --tls-cert {certificate} --tls-key {key}"
    limits = f"--api-keys-file {keys} --max-body-size 4M --client-timeout 2"
    command = [program, "serve", str(ROOT / "examples/digits"), *flags.split(), *limits.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.endswith(" ready\n") for line in server.stderr or [])
            client = triton.InferenceServerClient(
                f"{HOST}:{port}", ssl=True, root_certificates=str(certificate)
            )

            def infer(case: Case, key: str = "secret") -> None:
                headers = {"authorization": f"Bearer {key}"}
                case.check(
                    client.infer("digits", inputs_of(case), headers=headers).as_numpy("output")
                )

            assert client.is_server_ready()
            assert "UNAUTHENTICATED" in refusal(lambda: infer(DIGITS, "wrong"))
            assert "--max-body-size" in refusal(lambda: infer(digits_case(40_000)))
            infer(digits_case(12_000))
            time.sleep(2.5)
            infer(DIGITS)
        finally:
            server.terminate()
    assert server.returncode == 0


def main(program: str, http_address: str, address: str) -> None:
    with triton.InferenceServerClient(address) as client:
        for case in CASES:
            check_inference(client, case)
        large = digits_case(40_000)
        large.check(client.infer("digits", inputs_of(large)).as_numpy("output"))
        for coding in (None, "gzip"):
            check_stream(client, coding)
        check_metadata(client, http_address)
        check_repository(client)
        check_errors(client)
    asyncio.run(check_asyncio(address))
    check_stub(address)
    with tempfile.TemporaryDirectory() as folder:
        check_secure_server(program, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
