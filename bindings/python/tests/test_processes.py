"""Kernels that travel to other processes, and calls that are interrupted."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tilec

PACKAGE = Path(tilec.__file__).parent.parent
ONES = np.ones(2, np.float32)


def scale(factor):
    source = f"kernel scale(x: f32[N]) -> (y: f32[N]) {{ grid n in N {{ y[n] = {factor} * x[n] }} }}"
    return tilec.load("scale.tile", source=source, device="interp")


def python(program, *args):
    return subprocess.check_output([sys.executable, "-c", program, *args], cwd=PACKAGE, text=True)


def test_a_pickle_runs_itself_among_other_kernels_and_without_its_files(tmp_path):
    files = {
        tmp_path / "factor.tile": "fn factor(x: f32) -> f32 = 3 * x",
        tmp_path / "two.tile": """import "factor.tile"
            kernel first<A = 1>(x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = x[n] } }
            kernel second<A = 1>(x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = factor(x[n]) + A } }""",
    }
    for path, text in files.items():
        path.write_text(text)
    kernel = tilec.load(tmp_path / "two.tile", kernel="second", set={"A": 4}, device="interp")
    kernel(ONES)
    (tmp_path / "pickle").write_bytes(pickle.dumps(kernel))
    for path in files:
        path.unlink()
    program = """
import pickle, sys, numpy, tilec
others = [tilec.load("convert", device="interp") for _ in range(50)]
print(pickle.load(open(sys.argv[1], "rb"))(numpy.ones(2, "float32")))
"""
    assert python(program, tmp_path / "pickle") == "[7. 7.]\n"


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda k: pickle.loads(pickle.dumps(k))])
def test_a_copy_outlives_its_original(duplicate):
    copied = duplicate(scale(3))
    assert scale(5)(copied(ONES)).tolist() == [15, 15]


def test_a_pickle_with_only_a_handle_is_refused():
    # A LoadedKernel whose state is {"_handle": 1}.
    old = b"\x80\x02ctilec._library\nLoadedKernel\n)\x81}X\x07\x00\x00\x00_handleK\x01sb."
    with pytest.raises(tilec.Error, match="older tilec"):
        pickle.loads(old)


def test_spawned_workers_take_kernels():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert [pool.apply(scale(n), [ONES]).tolist() for n in (2, 3)] == [[2, 2], [3, 3]]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_say_what_is_wrong():
    kernel = scale(2)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(tilec.Error, match="spawn"):
        pool.apply(kernel, [ONES])


SLOW = """kernel slow(x: f32[K], trips: i32) -> (y: f32[N]) {
    grid n in N {
        var total: f32[n] = 0
        for i in trips {
            for j in trips { total += sum[i, j](x[i % K] * x[j % K]) }
        }
        y[n] = total
    }
}"""


@pytest.mark.parametrize("device", ["interp", "emu:gfx942"])
def test_ctrl_c_stops_a_call_and_leaves_the_device_usable(device):
    slow, y = tilec.load("slow.tile", source=SLOW, device=device), np.zeros(1, np.float32)
    slow(ONES, 2, y=y)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        slow(ONES, 2**30, y=y)
    assert y.tolist() == [4]
    assert slow(ONES, 3, N=1).tolist() == [9]


def test_the_library_sees_variables_that_the_program_sets(tmp_path):
    program = """if True:
        import os, sys, numpy, tilec
        os.environ["TILEC_CACHE"] = sys.argv[1]
        tilec.load("convert", device="emu:gfx942")(numpy.ones(4, "f"))
    """
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert any(tmp_path.iterdir())
