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


def use_device(name):
    try:
        pel.set_device(name)
    except pel.Error as error:
        if name in os.environ.get("PELLUCID_TEST_REQUIRE", ""):
            raise
        pytest.skip(str(error))
    return pel.Device()


@pytest.fixture(params=["reference", "cpu", "cuda"])
def device(request):
    """Makes each device the default in turn, but for Vulkan, whose software driver compiles slowly."""
    return use_device(request.param)


@pytest.fixture(params=["reference", "cpu", "cuda", "vulkan"])
def every_device(request):
    return use_device(request.param)
