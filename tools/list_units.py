"""Replaces source files by the units that a build compiles them in, which clang-tidy reads far sooner.

The argument is the build folder. Names come on standard input and go to standard output, ended by NULs.
"""

import json
import re
import sys
from pathlib import Path


def units_covering(sources: set[Path], build: Path) -> list[Path]:
    """Largest first, so that no core is left with a long one at the end."""
    members = {source: {source} for source in sources}
    for command in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        unit = Path(command["file"])
        if unit.parent.name != "Unity":
            continue
        included = re.findall(r'#include "(.*)"', unit.read_text(encoding="utf-8"))
        if ours := sources.intersection(Path(name).resolve() for name in included):
            members = {other: files for other, files in members.items() if other not in ours} | {unit: ours}
    return sorted(members, key=lambda unit: -sum(file.stat().st_size for file in members[unit]))


if __name__ == "__main__":
    names = {Path(name).resolve() for name in sys.stdin.read().split("\0") if name}
    sys.stdout.write("".join(f"{unit}\0" for unit in units_covering(names, Path(sys.argv[1]))))
