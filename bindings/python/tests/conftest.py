import os

import pytest

import tilec


@pytest.fixture(autouse=True, scope="session")
def empty_caches(tmp_path_factory):
    os.environ["TILEC_CACHE"] = str(tmp_path_factory.mktemp("tilec"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    """Runs a test on PyTorch's CPU tensors, and on a GPU if there is one."""
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this test needs a GPU")
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param


@pytest.fixture
def interpreted(monkeypatch):
    """Runs tilec.nn's CPU tensors on the interpreter, which compiles nothing."""
    tilec.load("convert")  # The library keeps the default device that it finds when it is first used.
    monkeypatch.setenv("TILEC_DEVICE", "interp")
