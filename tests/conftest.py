import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

import mcore

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def a2():
    """A warm Ascend910B1."""
    device = mcore.Device("Ascend910B1", timeout=120)
    yield device
    device.close()


@pytest.fixture(scope="session")
def a5():
    """A warm Ascend950PR_9599."""
    device = mcore.Device("Ascend950PR_9599", timeout=120)
    yield device
    device.close()


@pytest.fixture(scope="session")
def build_cache(request, tmp_path_factory):
    """Every run of the tests compiles afresh, and leaves the user's cache alone."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    base = tmp_path_factory.getbasetemp()
    is_worker = hasattr(request.config, "workerinput")  # The workers of xdist share their builds.
    path = (base.parent if is_worker else base) / "builds"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCORE_CACHE", str(path))
        yield path
