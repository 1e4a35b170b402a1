"""A GPU is the default only once it has been seen to compute."""

import pytest


def test_a_gpu_that_cannot_pass_its_trial_is_passed_over_with_the_reason(cli):
    # With this, AMD's driver offers a GPU that is not there.
    cli.environment["RADV_FORCE_FAMILY"] = "navi21"
    cli.environment["LSAN_OPTIONS"] = "detect_leaks=0"  # That driver leaks.
    del cli.environment["PELLUCID_DEVICE"]
    lines = [line for line in cli("devices").stdout.splitlines() if "RADV NAVI21" in line]
    if not lines:
        pytest.skip("it needs a build with Vulkan, and RADV from mesa-vulkan-drivers")
    assert lines[0].split()[1] == "missing"
    assert "could not be tried" in lines[0]
