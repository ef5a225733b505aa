"""The tensor-parallel example, as two processes on the emulator that meet in a file and talk over loopback."""

import os
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
BF16_EPS = 2**-7


def test_two_processes_over_gloo(tmp_path):
    command = [
        sys.executable,
        PACKAGE.parents[1] / "examples/tensor_parallel.py",
        "--init-method",
        (tmp_path / "store").as_uri(),
    ]
    shared = {
        "PYTHONPATH": str(PACKAGE),
        "TILEC_DEVICE": "emu:gfx942",
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
    }
    processes = [
        subprocess.Popen(
            command, env={**os.environ, **shared, "RANK": rank}, stdout=subprocess.PIPE, text=True
        )
        for rank in "01"
    ]
    try:
        for rank, process in enumerate(processes):
            line = process.communicate(timeout=120)[0].splitlines()[-1]
            assert process.returncode == 0
            assert line.startswith(f"process {rank} holds {3 * 128 * 256 // 2} weights")
            assert 0 < float(line.split()[-1]) <= BF16_EPS
    finally:
        for process in processes:
            process.kill()
