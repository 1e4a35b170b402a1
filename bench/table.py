"""Lays measurements out as Markdown tables. Times are in microseconds."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

from networks import NETWORKS
from workloads import HELD_OUT, NONFINITE, WORKLOADS

CHECKERS = ("nan_asserts", "checkify", "debug_nans")
PEERS = {
    "torch": "PyTorch",
    "jax": "JAX",
    "cupy": "CuPy",
    "numpy": "NumPy",
    "numexpr": "numexpr",
    "onnxruntime": "ONNX Runtime",
}


@dataclass(frozen=True)
class Measurement:
    workload: str
    size: int
    dtype: str
    library: str
    device: str
    variant: str
    seconds: float | None
    first_seconds: float
    #: Why it has no result, or how its result is wrong.
    complaint: str


class Row:
    """All the measurements of one case."""

    def __init__(self, measurements: list[Measurement]) -> None:
        self.measurements = measurements
        self.workload, self.size, self.dtype = (
            getattr(measurements[0], f) for f in ("workload", "size", "dtype")
        )

    def seconds(self, library: str, *variants: str, device: str = "") -> float | None:
        """The best time of a right result."""
        matches = [m for m in self.measurements if m.library == library and m.variant in (variants or ("",))]
        times = [m.seconds for m in matches if m.seconds and not m.complaint and device in ("", m.device)]
        return min(times, default=None)

    def first_seconds(self, library: str, variant: str, device: str) -> float | None:
        wanted = (library, variant, device)
        matches = [m for m in self.measurements if (m.library, m.variant, m.device) == wanted]
        return next((m.first_seconds for m in matches if not m.complaint), None)

    def peer(self, library: str) -> float | None:
        return self.seconds(library, "", "graphs", "eager")

    def best_peer(self) -> float | None:
        return min(filter(None, map(self.peer, PEERS)), default=None)

    def bytes_moved(self) -> int:
        passes = WORKLOADS[self.workload].passes if self.workload in WORKLOADS and self.size > 1024 else 0
        return passes * int(self.size) ** 2 * (2 if self.dtype == "float16" else 4)


Time = Callable[[Row], float | None]


def rows_of(measurements: list[Measurement]) -> list[Row]:
    cases: dict[tuple[str, int, str], list[Measurement]] = {}
    for m in measurements:
        cases.setdefault((m.workload, m.size, m.dtype), []).append(m)
    return [Row(members) for members in cases.values()]


def microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def ratio(a: float | None, b: float | None) -> str:
    return f"{a / b:.2f}×" if a and b else ""


def print_markdown(headings: list[str], lines: list[list[str]]) -> None:
    used = [column for column in range(len(headings)) if any(line[column] for line in lines)]
    print()
    for line in (headings, ["---"] * len(headings), *lines):
        print("| " + " | ".join(line[column] for column in used) + " |")


def print_mean(what: str, ratios: dict[Row, float]) -> None:
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        print(
            f"{what}: geometric mean {statistics.geometric_mean(ratios.values()):.3f} of {len(ratios)}, "
            f"worst {ratios[worst]:.2f} ({worst.workload} {worst.size} {worst.dtype})"
        )


def ratios_of(rows: list[Row], ours: Time, theirs: Time) -> dict[Row, float]:
    return {row: a / b for row in rows if (a := ours(row)) and (b := theirs(row))}


def print_means(rows: list[Row], device: str, others: list[str]) -> None:
    """Over all the large array workloads that have peers."""

    def ours(variant: str, where: str = device) -> Time:
        return lambda row: row.seconds("pellucid", variant, device=where)

    large = [row for row in rows if row.workload not in (*NETWORKS, *NONFINITE) and row.size > 1024]
    peers: dict[str, Time] = {"the best peer": Row.best_peer}
    if device == "cpu":
        peers |= {"NumPy": lambda row: row.peer("numpy"), "JAX": lambda row: row.peer("jax")}
    for variant, (name, theirs) in product(("", "nan-check"), peers.items()):
        print_mean(f"{device} {variant or 'unchecked'} over {name}", ratios_of(large, ours(variant), theirs))
    held_out = [row for row in large if row.workload in HELD_OUT]
    print_mean(
        f"{device} nan-check over the best peer, held out",
        ratios_of(held_out, ours("nan-check"), Row.best_peer),
    )
    for dtype in dict.fromkeys(row.dtype for row in large):
        chosen = [row for row in large if row.dtype == dtype]
        print_mean(f"{device} nan-check in {dtype}", ratios_of(chosen, ours("nan-check"), ours("")))
    for other in others:
        print_mean(f"{other} over {device}", ratios_of(large, ours("", other), ours("")))


def print_model_means(rows: list[Row], device: str, others: list[str]) -> None:
    models = [row for row in rows if row.workload in NETWORKS]
    peer = "onnxruntime" if device == "cpu" else "torch"

    def ours(variant: str, where: str = device) -> Time:
        return lambda row: row.seconds("pellucid", variant, device=where)

    def first(library: str, variant: str) -> Time:
        return lambda row: row.first_seconds(library, variant, device)

    def show(what: str, a: Time, b: Time) -> None:
        print_mean(f"Models, {what}", ratios_of(models, a, b))

    for variant in ("", "nan-check"):
        name = f"{device} {variant or 'unchecked'}"
        show(f"{name} over the best peer", ours(variant), Row.best_peer)
        show(f"{name}, first result over {PEERS[peer]}'s", first("pellucid", variant), first(peer, ""))
    show(f"{device} nan-check over unchecked", ours("nan-check"), ours(""))
    for other in others:
        show(f"{other} over {device}", ours("", other), ours(""))


def print_tables(measurements: list[Measurement]) -> None:
    rows = rows_of(measurements)
    if not rows:
        return
    main, *others = dict.fromkeys(m.device for m in measurements if m.library == "pellucid")
    copies = [row.bytes_moved() / seconds for row in rows if (seconds := row.seconds("cupy", "copy"))]
    lines = []
    for row in rows:
        plain, checked = (row.seconds("pellucid", variant, device=main) for variant in ("", "nan-check"))
        share = (
            f"{row.bytes_moved() / plain / max(copies):.0%}" if copies and plain and row.bytes_moved() else ""
        )
        line = [row.workload, str(row.size), row.dtype, microseconds(plain), share, ratio(checked, plain)]
        line += [*(microseconds(row.peer(library)) for library in PEERS), ratio(checked, row.best_peer())]
        for device in others:
            there = row.seconds("pellucid", device=device)
            line += [ratio(there, plain), ratio(row.seconds("pellucid", "nan-check", device=device), there)]
        lines.append(line)
    headings = [
        "Workload",
        "Size",
        "Dtype",
        main,
        "Share of a copy's speed",
        "Cost of the check",
        *PEERS.values(),
    ]
    headings += [
        "Checked over best peer",
        *(h for d in others for h in (f"{d} over {main}", "Cost of the check there")),
    ]
    print_markdown(headings, lines)
    print()
    if copies:
        print(f"A device copy moves {max(copies) / 1e9:,.0f} GB/s.")
    print_means(rows, main, others)
    print_model_means(rows, main, others)
    for m in measurements:
        label = f"{m.workload} {m.size} {m.dtype}, {m.library} {m.variant} on {m.device}"
        if m.complaint:
            print(f"{label}: {m.complaint[:300]}")
        elif m.variant in CHECKERS:
            print(f"{label}: {microseconds(m.seconds)} microseconds")
        elif m.workload in NETWORKS and m.size == 1:
            print(f"{label}: first result after {m.first_seconds:.2f} s")
