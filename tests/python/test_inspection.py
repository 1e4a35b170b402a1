"""Memory by line, the state of a device, resetting it, and Vulkan's validation."""

import json
import sys

import numpy as np
import pellucid as pel
import pytest


@pytest.fixture
def own():
    return pel.create_device("reference")


@pytest.fixture
def validated():
    try:
        return pel.create_device("vulkan", pel.Validation(synchronization=True))
    except pel.Error as error:
        pytest.skip(str(error))


def test_two_snapshots_name_the_line_that_leaks(own):
    x = pel.asarray(np.ones(1000, np.float32), device=own)
    before = pel.memory_usage(own)
    with pel.scope("step"):
        kept, line = [x * n for n in range(2, 5)], sys._getframe().f_lineno
    pel.eval(kept)
    (leak,) = (pel.memory_usage(own) - before).holders
    assert (leak.file, leak.line, leak.scopes) == (__file__, line, ("step",))
    assert (leak.bytes, leak.buffers) == (12000, 3)
    assert json.loads(pel.dump_state(own, json=True))["live_bytes"] == 16000


def test_a_limit_raises_memory_error(own):
    pel.set_memory_limit(100, own)
    with pytest.raises(MemoryError, match="under a limit of 100"):
        pel.asarray(np.ones(1000), device=own)


def test_an_array_from_before_a_reset_says_where_it_was_made(own):
    x, line = pel.arange(3, device=own), sys._getframe().f_lineno
    fresh = pel.reset_device(own)
    with pytest.raises(pel.Error, match=f"made at test_inspection.py:{line}"):
        x.tolist()
    assert pel.arange(3, device=fresh).tolist() == [0, 1, 2]


def test_validation_and_the_way_back_to_numpy(validated):
    x = pel.arange(4, device=validated) * 2
    assert np.asarray(x).tolist() == [0, 2, 4, 6]
    with pytest.raises(BufferError, match="cannot be lent"):
        x.__dlpack__()
    assert pel.from_dlpack(np.arange(2), device=validated).tolist() == [0, 1]
    status = pel.validation_status(validated)
    assert (status.requested.core, status.active.core, status.active.synchronization) == (False, True, True)
    assert status.messages == []
    assert int(pel.device_properties("vulkan")["subgroup_size"]) >= 8
