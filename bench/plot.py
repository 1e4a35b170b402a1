"""Draws the large cases of `run.py --json` as bars of time over the best peer's. Needs Matplotlib."""

import argparse
import importlib
import json
from pathlib import Path

from networks import NETWORKS
from table import Measurement, rows_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default="docs/speed.png")
    options = parser.parse_args()
    pyplot = importlib.import_module("matplotlib.pyplot")
    everything = [Measurement(**m) for path in options.measurements for m in json.loads(path.read_text())]
    figure, panels = pyplot.subplots(1, 2, figsize=(11, 15), layout="constrained")
    for panel, device in zip(panels, ("cuda:0", "cpu"), strict=True):
        rows = rows_of(
            [m for m in everything if m.device == device and (m.size > 1024 or m.workload in NETWORKS)]
        )
        rows = [row for row in rows if row.best_peer()]
        for offset, variant, colour in ((-0.2, "", "#3b6ea8"), (0.2, "nan-check", "#e8890c")):
            ratios = [(row.seconds("pellucid", variant) or 0) / (row.best_peer() or 1) for row in rows]
            panel.barh(
                [k + offset for k in range(len(rows))],
                ratios,
                0.4,
                color=colour,
                label=variant or "unchecked",
            )
        names = [
            f"{row.workload} {f'batch {row.size}' if row.workload in NETWORKS else row.dtype}" for row in rows
        ]
        panel.set_yticks(range(len(rows)), names, fontsize=8)
        panel.margins(y=0.01)
        panel.invert_yaxis()
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=device, xlabel="time over the best unchecked peer's")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(options.output, dpi=80)


if __name__ == "__main__":
    main()
