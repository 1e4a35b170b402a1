"""Tests run on the reference device, which compiles nothing, unless PELLUCID_TEST_DEVICE names another."""

import os

import numpy as np
import pellucid as pel
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("PELLUCID_TEST_EXAMPLES", "40")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def fresh_runtime():
    pel.debug.reset()
    pel.set_device(os.environ.get("PELLUCID_TEST_DEVICE", "reference"))
    pel.clear_notes()
    with np.errstate(all="ignore"):
        yield
    pel.synchronize()


@pytest.fixture(params=["reference", "cpu", "cuda"])
def device(request):
    """Makes each device the default in turn."""
    try:
        pel.set_device(request.param)
    except pel.Error as error:
        if request.param in os.environ.get("PELLUCID_TEST_REQUIRE", ""):
            raise
        pytest.skip(str(error))
    return pel.Device()
