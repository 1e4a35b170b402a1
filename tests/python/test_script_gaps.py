"""Missing data that goes through a library is told from the library's own NaNs, or the verdict is unknown."""

import pellucid as pel
import pytest
from scripts import checked, line_of

DATA = """from scipy import ndimage, signal, stats
from scipy.spatial import distance
x = np.arange(1.0, 25); x[4] = np.nan  # gap
a = np.arange(1.0, 145).reshape(12, 12) ** 1.5 % 7 + 1; a[0, 5] = np.nan
"""
#: The square root of -1 lies beside the gap, and has its sign.
DOUBT = DATA + "import sympy\nx[5] = -1\ny = sympy.lambdify('t', 'Abs(sqrt(t))', 'numpy')(x)  # cause\n"


def gap_line(body):
    return line_of(body.replace("# cause", "").replace("# gap", "# cause"))


@pytest.mark.parametrize(
    ("body", "op", "index"),
    [
        ("a[5, 2] = -1; print(stats.gmean(a, 1)[5])", "scipy.stats.gmean", (5,)),
        ("a[2, 0] = -1; print(stats.gmean(a)[0])", "scipy.stats.gmean", (0,)),
        ("a[2] = 1; print(np.corrcoef(a)[2, 3])", "numpy.corrcoef", (2, 3)),
        ("print(ndimage.mean(x, np.arange(24) // 4, [0, 1, 2, 9])[3])", "scipy.ndimage.mean", (3,)),
    ],
)
def test_a_nan_that_no_gap_accounts_for_is_the_librarys(body, op, index):
    (fault,) = checked(DATA + body).report.faults
    assert (fault.op, fault.index) == (op, index)


@pytest.mark.parametrize("use", ["print(y[5])", "print(y * 2)", "y.tobytes()", "if y[5] > 1: pass"])
def test_a_nan_that_may_be_new_or_missing_is_not_clean_once_it_is_used(use):
    run = checked(DOUBT + use)
    assert run.ending is None and run.report.verdict == "unknown"
    assert f"_lambdifygenerated at script.py:{line_of(DOUBT)}" in run.report.reason


@pytest.mark.parametrize("use", ["print(y[5:].mean())", "y[5:].argmax()", "y[5:].astype(int)"])
def test_a_doubt_makes_no_difference_where_missing_data_is_a_fault_too(use):
    run = checked(DOUBT + use)
    assert isinstance(run.ending, pel.Fault) and run.report.faults[0].line == gap_line(DOUBT)


def test_a_real_birth_outranks_a_doubt():
    (fault,) = checked(DOUBT + "print(y[5] + np.log(-x[0]))").report.faults[:1]
    assert fault.op == "log"


@pytest.mark.parametrize(
    "body",
    [
        "print(ndimage.shift(x, 0.5, cval=np.nan))",
        "scores = [1.0, np.nan, 2.0]; np.argmax(scores)",
        "np.argmin((1.0, float('nan')))",
        "np.argmax([[1, 2], [np.nan, 0]], axis=1)",
        "np.argmax(x.tolist())",
        "m = x[4]; print([c - m for c in x[:3]])",
        "t = 0\ndef put(v):\n    global t; t = v\nfor c in x[:5]: put(t + c)\nprint(t)",
        "t = 0\nfor row in x.reshape(4, 6)[:1, :5]:\n    for c in row: u = t + c\n    t = u\nprint(t)",
    ],
)
def test_a_gap_that_spoils_other_values_is_a_fault(body):
    (fault,) = checked(DATA + body).report.faults
    assert fault.op is None and fault.source


@pytest.mark.parametrize(
    "body",
    [
        DOUBT + "print(np.nanmean(y), y[np.isfinite(y)], y[4], y[6:])",
        "s = [1.0, np.nan, -np.inf]; print(np.nanargmax(s), np.argmax(s[::2]), np.argsort(s))",
        "with __import__('pellucid').allow_nonfinite():\n    np.argmax([1.0, np.nan])",
        DATA + "k, b = 1.8, 32\nprint([c * k + b for c in x])\nfor c in x: print(k * c - b)",
        DATA + "print(ndimage.rotate(a, 30, order=1), signal.savgol_filter(x, 3, 1), np.diff(-a, 2))",
        DATA + "print(stats.ttest_ind(a, a[::-1] + 1).pvalue[:5], np.nanpercentile(a, [5, 95], axis=0))",
    ],
)
def test_missing_data_that_stays_near_its_place_is_clean(body):
    run = checked(body)
    assert run.ending is None and run.report.verdict == "clean"


FITTING = DATA + "import statsmodels.api as sm\ndesign = sm.add_constant(np.arange(24.0))\n"


@pytest.mark.parametrize("shown", ["params", "rsquared", "summary()", "predict(design)"])
def test_a_fit_that_a_gap_has_spoiled_is_a_fault(shown):
    body = FITTING + f"print(sm.OLS(x, design).fit().{shown})"
    assert checked(body).report.faults[0].line == gap_line(body)


def test_a_fit_that_drops_its_gaps_or_pads_its_window_is_clean():
    body = """from statsmodels.regression.rolling import RollingOLS
print(sm.OLS(x, design, missing='drop').fit().params, sm.tsa.seasonal_decompose(design[:, 1], period=4).trend)
print(RollingOLS(design[:, 1] ** 2, design, window=5).fit().params)"""
    assert checked(FITTING + body).report.verdict == "clean"
