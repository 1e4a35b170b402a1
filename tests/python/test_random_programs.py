"""A seeded slice of tools/fuzz_programs.py."""

import runpy
from pathlib import Path

FUZZER = runpy.run_path(Path(__file__).parents[2] / "tools" / "fuzz_programs.py")


def test_programs_match_numpy_and_planted_faults_are_named(every_device):
    count = {"reference": 600, "vulkan:0": 4}.get(str(every_device), 20)
    troubles = [FUZZER["trouble_with"](seed, str(every_device)) for seed in range(count)]
    assert not any(troubles), "\n".join(filter(None, troubles))
