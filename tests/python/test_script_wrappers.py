"""A NaN is followed into the objects in which other libraries hold an array."""

import pytest
from scripts import checked, line_of

SPEEDS = """import pint
units = pint.get_application_registry()
v = np.array([1, 0.0]) * units.km / (np.array([2, 0.0]) * units.hour)  # cause
"""
IMAGE = """from astropy.io import fits
from astropy.table import Table
image = np.sqrt(np.array([[4, -1.0]]))  # cause
"""


@pytest.mark.parametrize("use", ["print(v{})", "print(v{}.to('m/s').mean())", "any(v{} > 5 * units.knot)"])
def test_a_quantity(use):
    assert checked(SPEEDS + use.format("[:1]")).report.verdict == "clean"
    fault = checked(SPEEDS + use.format("")).report.faults[0]
    assert (fault.line, fault.op, fault.index) == (line_of(SPEEDS), "divide", (1,))


def test_a_library_that_turns_an_image_into_integers():
    smooth = "from scipy import ndimage\nndimage.uniform_filter({}, 1, output=np.uint8)"
    assert checked(IMAGE + smooth.format("np.nan_to_num(image)")).report.verdict == "clean"
    assert "cast to uint8" in checked(IMAGE + smooth.format("image")).report.faults[0].harm


@pytest.mark.parametrize("save", ["fits.PrimaryHDU({}).writeto", "Table({{'a': {}[0]}}).write"])
def test_an_object_that_saves_itself(save, tmp_path):
    clean, bad = (f"({str(tmp_path / name)!r})" for name in ("clean.fits", "bad.fits"))
    assert checked(IMAGE + save.format("np.nan_to_num(image)") + clean).report.verdict == "clean"
    assert checked(IMAGE + save.format("image") + bad).report.faults[0].line == line_of(IMAGE)
