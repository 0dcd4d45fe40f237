"""Describes the hardware and the software that a row was measured with."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from run_settings import CORE_COUNT, Settings, counted
from servers import install

NOTED_FLAGS = {
    "avx2": "AVX2",
    "avx512f": "AVX-512",
    "avx512_vnni": "VNNI",
    "avx512_bf16": "BF16",
    "amx_tile": "AMX",
}
PACKAGES = {
    "bench": {
        "PyTorch": "torch",
        "ONNX Runtime": "onnxruntime",
        "OpenVINO": "openvino",
        "NNCF": "nncf",
        "FastAPI": "fastapi",
        "uvicorn": "uvicorn",
    },
    "infinity": {"Infinity": "infinity-emb"},
    "mlserver": {"MLServer": "mlserver"},
    "triton": {"PyTriton": "nvidia-pytriton"},
}
PRINT_VERSIONS = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def first_core() -> dict[str, str]:
    text = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    return dict(re.findall(r"^(.*?)\s*: (.*)$", text, re.M))


def flags() -> list[str]:
    return first_core().get("flags", "").split()


def has_amx() -> bool:
    return "amx_bf16" in flags()


def describe_hardware() -> str:
    fields = first_core()
    cores = counted(CORE_COUNT, "virtual core" if "hypervisor" in flags() else "core")
    traits = [name for flag, name in NOTED_FLAGS.items() if flag in flags()]
    if "cpu family" in fields:  # a virtual machine's name for it may say little
        traits.insert(0, f"family {fields['cpu family']}, model {fields['model']}")
    return f"{cores} of {fields.get('model name', 'an unnamed processor')} ({', '.join(traits)})"


def find_versions(settings: Settings, has_servers: bool) -> dict[str, str]:
    programs = {"Brine": str(settings.brine.program), "wrk": "wrk"}
    versions = {"Python": sys.version.split()[0]}
    for name, program in programs.items():
        text = output_of(program, "--version")
        if match := re.search(rf"{name}\D*(\d[\d.]*)", text, re.I):
            versions[name] = match[1]
    if has_servers and shutil.which("llama-server"):
        match = re.search(r"version: \d+ \((\w+)\)", output_of("llama-server", "--version"))
        versions["llama.cpp"] = match[1] if match else "of an unknown commit"
    environments = list(PACKAGES) if has_servers else ["bench"]
    for environment in environments if settings.has_peers else []:
        if python := install(environment).stdout.strip():
            packages = PACKAGES[environment]
            found = output_of(python, "-c", PRINT_VERSIONS, *packages.values()).split()
            versions |= zip(packages, found, strict=True)
    return versions
