"""The processor's limit: a loop of independent multiply-adds that touches no memory."""

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import machine

PASS_COUNT = 10_000_000  # some 20 ms, beside which waking the threads is nothing
SUM_REGISTERS = range(2, 16)  # enough to hide the instruction's latency


@dataclass(frozen=True)
class Loop:
    flag: str  # in /proc/cpuinfo
    instruction: str
    register: str
    product_count: int  # of one instruction

    def operation_count(self, thread_count: int) -> int:
        return 2 * self.product_count * len(SUM_REGISTERS) * PASS_COUNT * thread_count

    def run(self, pool: ThreadPoolExecutor, thread_count: int) -> None:
        list(pool.map(assemble(self).run, [PASS_COUNT] * thread_count))


LOOPS = {  # the widest first
    "fp32": [Loop("avx512f", "vfmadd231ps", "zmm", 16), Loop("fma", "vfmadd231ps", "ymm", 8)],
    "bf16": [Loop("avx512_bf16", "vdpbf16ps", "zmm", 32)],
    "int8": [Loop("avx512_vnni", "vpdpbusd", "zmm", 64)],
}


@cache
def assemble(loop: Loop) -> ctypes.CDLL:
    name = f"%{loop.register}"
    sums = [f"{loop.instruction} {name}0, {name}1, {name}{index}" for index in SUM_REGISTERS]
    lines = [".globl run", "run: vzeroall", "1:", *sums, "dec %edi", "jnz 1b", "vzeroupper", "ret"]
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/peak.so"
        command = ["cc", "-shared", "-Wa,--noexecstack", "-x", "assembler", "-", "-o", path]
        subprocess.run(command, input="\n".join([*lines, ""]), text=True, check=True)
        return ctypes.CDLL(path)


def loop_for(precision: str) -> Loop | None:
    """There is none with AMX, as the vector units are not the limit there."""
    loops = [] if machine.has_amx() else LOOPS[precision]
    return next((loop for loop in loops if loop.flag in machine.flags()), None)
