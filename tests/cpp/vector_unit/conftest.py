import pytest

from tests.cpp.vector_unit.rig import LINES, Lines


@pytest.fixture(scope="session")
def run(a5, build_cache, tmp_path_factory):
    return Lines(tmp_path_factory.mktemp("lines"), a5, LINES).run
