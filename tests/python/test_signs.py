"""On a GPU a network's kernels begin with no code to record a NaN. Its reports are the CPU's all the same."""

import numpy as np
import pellucid as pel
import pytest

pytestmark = pytest.mark.parametrize("every_device", ["cuda", "vulkan"], indirect=True)
WIDTH = 8


def layers(x, mask, weight):
    for _ in range(4):
        x = pel.tanh(x @ weight) @ weight
    return pel.where(mask, pel.log(x + 2), 0) @ weight


def arguments(row=None, is_kept=True):
    """The logarithm has a negative operand in `row`."""
    x, mask = np.ones((6, WIDTH), "f4"), np.ones((6, WIDTH), bool)
    if row is not None:
        x[row, 5], mask[row] = -1, is_kept
    return [pel.asarray(each) for each in (x, mask, 2 * np.eye(WIDTH, dtype="f4"))]


def facts_of(finding):
    return finding.op, finding.index, finding.line, [(link.op, link.index) for link in finding.chain]


@pytest.fixture
def network(every_device):
    pel.debug.nan_check = True
    return pel.compile(lambda x, mask, weight: layers(x, mask, 1.5 * weight))


def test_the_first_fault_is_traced_and_later_ones_need_no_second_run(network):
    def launches_and_fault(given):
        before = pel.stats().launches
        with pytest.raises(pel.Fault) as caught:
            np.asarray(network(*given))
        return pel.stats().launches - before, facts_of(caught.value.report.faults[0])

    healthy = np.asarray(network(*arguments()))
    first, second = (launches_and_fault(arguments(row)) for row in (3, 4))
    assert first[0] > second[0]
    np.testing.assert_array_equal(np.asarray(network(*arguments())), healthy)
    pel.set_device("reference")
    assert [first[1], second[1]] == [launches_and_fault(arguments(row))[1] for row in (3, 4)]


def test_each_run_in_flight_keeps_its_own_inputs(network):
    given = arguments(2)
    results = [network(*each) for each in (arguments(), given, arguments(1, is_kept=False), arguments(4))]
    given[0][...] = 1
    pel.eval(given[0])
    for healthy in results[::2]:
        assert np.isfinite(np.asarray(healthy)).all()
    for result, row in zip(results[1::2], (2, 4), strict=True):
        with pytest.raises(pel.Fault) as caught:
            np.asarray(result)
        assert (caught.value.op, caught.value.index) == ("log", (row, 5))
