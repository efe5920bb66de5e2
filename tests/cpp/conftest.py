import shutil

import pytest


@pytest.fixture(scope="package", autouse=True)
def build_cache(tmp_path_factory):
    """Every run of the tests compiles afresh, and leaves the user's cache alone."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCORE_CACHE", str(path := tmp_path_factory.mktemp("builds")))
        yield path
