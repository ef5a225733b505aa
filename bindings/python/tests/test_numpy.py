import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tilec

AXPY = "kernel axpy(a: f32, x: f32[N], inout y: f32[N]) { grid n in N { y[n] = a * x[n] + y[n] } }"


def integers(shape, dtype, seed=0):
    """Small integers, whose products and sums every type here holds exactly."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.fixture(params=["interp", "emu:gfx942"])
def device(request):
    return request.param


def test_block_scaled_gemm(device):
    a, b = integers((5, 256), ml_dtypes.float8_e4m3fnuz), integers((130, 256), ml_dtypes.float8_e4m3fnuz, 1)
    aq, bq = integers((5, 2), np.float32, 2), integers((2, 2), np.float32, 3)
    c = tilec.load("gemm_abquant", set={"GN": 128, "TC": "f32"}, device=device)(a, aq, b, bq)
    weights = b.astype(np.float32) * bq.repeat(128, 0).repeat(128, 1)[:130]
    np.testing.assert_array_equal(c, (a.astype(np.float32) * aq.repeat(128, 1)) @ weights.T, strict=True)


def test_strided_views_and_a_given_output(device):
    a, b = np.asfortranarray(integers((6, 20), np.float16)), integers((7, 40), np.float16, 1)[:, ::2]
    around = np.full((6, 9), 99, np.float32)
    c = around[:, 1:8]
    assert tilec.load("gemm", device=device)(a, b=b, c=c) is c
    np.testing.assert_array_equal(c, a @ b.T)
    assert (around[:, [0, 8]] == 99).all()


def test_outputs_that_interleave():
    a, b = (integers((3, 8), np.float32, seed).view(np.complex64) for seed in (1, 2))
    c = np.zeros((3, 3), np.complex64)
    tilec.load("cgemm", device="interp")(a.real, a.imag, b.real, b.imag, c_re=c.real, c_im=c.imag)
    np.testing.assert_array_equal(c, a @ b.T)


def test_scalars_and_inout():
    y = np.array([10, 20], np.float32)
    axpy = tilec.load("axpy.tile", source=AXPY, device="interp")
    assert axpy(np.float16(0.5), np.array([1, 2], np.float32), y) is None
    axpy(-2, np.array([1, 2], np.float32), y)
    assert y.tolist() == [8.5, 17]


def test_several_outputs_of_a_type_that_numpy_lacks():
    q, scale = tilec.load("quantize", set={"GK": 2}, device="interp")(np.array([[480, -60]], np.float32))
    assert (q.dtype, q.tolist(), scale.tolist()) == (ml_dtypes.float8_e4m3fnuz, [[240, -30]], [[2]])


def test_four_bit_elements_come_and_go_as_bytes():
    y = tilec.load("convert", set={"TY": "i4"}, device="interp")(np.array([1, -2, 7], np.float32))
    assert y.tolist() == [0xE1, 0x07]
    assert tilec.load("convert", set={"TX": "i4"}, device="interp")(y, N=3).tolist() == [1, -2, 7]


def test_empty_arrays(device):
    c = tilec.load("gemm", device=device)(np.ones((2, 0), np.float16), np.ones((3, 0), np.float16))
    np.testing.assert_array_equal(c, np.zeros((2, 3), np.float16), strict=True)


def test_threads_share_a_kernel():
    convert, results = tilec.load("convert", device="interp"), {}
    work = [lambda n=n: results.update({n: convert(np.full(n, n, np.float16)).sum()}) for n in range(1, 9)]
    threads = [threading.Thread(target=job) for job in work]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: n * n for n in range(1, 9)}


HALF = np.ones((2, 4), np.float16)


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ((HALF,), {}, "needs the argument b"),
        ((HALF, HALF, HALF), {}, "give outputs and sizes by name"),
        ((HALF, HALF), {"a": HALF}, "a is given twice"),
        ((HALF, HALF), {"z": 1}, 'no argument or size "z"'),
        ((HALF, HALF[:, :3]), {}, r"b has shape \[2, 3\], but \[2, 4\] is needed"),
        ((HALF, HALF.astype(np.float64)), {}, "b has type float64"),
        ((HALF, HALF.astype(">f2")), {}, "b has type >f2"),
        ((HALF, HALF[::-1]), {}, "pass a copy"),
        ((HALF, [[1.0]]), {}, "b is a list"),
        ((HALF, HALF), {"c": np.broadcast_to(np.float16(0), (2, 2))}, "read-only"),
        ((HALF, HALF), {"M": 2**64}, "64 bits"),
    ],
)
def test_bad_arguments(inputs, named, message):
    with pytest.raises(tilec.Error, match=message):
        tilec.load("gemm", device="interp")(*inputs, **named)


def test_bad_kernels():
    with pytest.raises(tilec.Error, match="did you mean gemm"):
        tilec.load("gem")
    with pytest.raises(tilec.Error, match="größe.tile:1:"):
        tilec.load("größe.tile", source="kernel {")


def test_the_compilers_warnings_are_pythons():
    a = integers((4, 64), ml_dtypes.float8_e4m3fn)
    with pytest.warns(tilec.PerformanceWarning, match="f8e4m3"):
        tilec.load("gemm", device="emu:gfx942")(a, a)


def test_pytorch_is_not_imported():
    program = """
import sys, numpy, tilec
print(tilec.load("convert", device="interp")(numpy.ones(1, "float16")), "torch" in sys.modules)
"""
    package = Path(tilec.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=package, text=True) == "[1.] False\n"
