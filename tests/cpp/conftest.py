import pytest


@pytest.fixture(autouse=True, scope="package")
def _builds(build_cache):
    pass
