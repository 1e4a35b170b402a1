"""The array workloads. Each is written once, as a user would write it, against any NumPy-like library."""

from . import data, formulas, held_out, images, language, physics, training
from .definition import Array, Input, Workload

__all__ = ["ALSO_SMALL", "HELD_OUT", "NONFINITE", "WORKLOADS", "Array", "Input", "Workload"]

ALSO_SMALL = tuple(formulas.WORKLOADS)
HELD_OUT = tuple(held_out.WORKLOADS)
NONFINITE = tuple(formulas.NONFINITE)
WORKLOADS: dict[str, Workload] = {
    name: workload
    for family in (formulas, language, training, images, physics, data, held_out)
    for name, workload in family.WORKLOADS.items()
} | formulas.NONFINITE
