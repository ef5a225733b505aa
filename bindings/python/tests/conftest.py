import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def empty_caches(tmp_path_factory):
    os.environ["TILEC_CACHE"] = str(tmp_path_factory.mktemp("tilec"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
