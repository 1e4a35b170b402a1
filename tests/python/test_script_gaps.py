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
        (
            "from scipy.interpolate import interp1d\nx[1] = x[0] = 0\n"
            "print(interp1d([0, *range(23)], x, fill_value='extrapolate')([9.5, -1]))",
            "scipy.interpolate.interp1d",
            (1,),
        ),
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
        DATA + "from scipy.interpolate import interp1d\n"
        "print(interp1d(range(24), x, bounds_error=False)([3.5, 8, 30]))",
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


def test_a_time_series_own_nan_is_no_padding():
    (fault,) = checked(FITTING + "print(sm.tsa.acf(np.ones(8), nlags=2))").report.faults
    assert fault.op.endswith(".acf")


def test_a_fit_that_drops_its_gaps_or_pads_its_window_is_clean():
    body = """from statsmodels.regression.rolling import RollingOLS
print(sm.OLS(x, design, missing='drop').fit().params, sm.tsa.seasonal_decompose(design[:, 1], period=4).trend)
print(sm.tsa.filters.hamilton_filter(np.sin(design[:, 1] ** 2), h=2, p=2))
print(RollingOLS(design[:, 1] ** 2, design, window=5).fit().params)"""
    assert checked(FITTING + body).report.verdict == "clean"


SCORES = """import heapq, statistics, pandas as pd
scores = {'a': np.nan, 'b': 0.7, 'c': 0.9, 'd': 0.1}
mixed = [0.7, np.nan, 0.9, 0.1]
table = pd.DataFrame({'k': range(4), 'r': mixed})
"""
MISLED = """max(scores, key=scores.get); min(scores.values()); max(v for v in scores.values())
sorted(mixed); max((v, k) for k, v in scores.items()); sorted(scores.items(), key=lambda p: -p[1])
mixed.sort(reverse=True); heapq.nlargest(2, scores, key=scores.get); statistics.median(mixed)
max(np.array(mixed)[1:]); np.argsort(np.array(mixed))[::-1][:2]; np.array(mixed).argsort()[-1]
np.argsort(mixed)[-2:]; table.sort_values('r').tail(1); table.sort_values('r').k.iloc[-1]
table.r.sort_values().index[-1]
table.sort_values('r').drop_duplicates('k', keep='last')"""
UNHARMED = """max(mixed), max(np.nan, 0), max([np.nan] * 2), sorted([2, 1, np.nan]), sorted(scores)
any(mixed), sorted(mixed, key=lambda v: (v != v, v)), max(scores, key=lambda k: np.nan_to_num(scores[k]))
max([], key=abs, default=0), np.argsort(mixed)[:2], np.argsort(-np.array(mixed))[0]
np.array(mixed)[np.argsort(mixed)], np.argsort(mixed)[::-1][1:], table.sort_values('r').head(2)
table.sort_values('r'), table.sort_values('r').groupby('k').head(1), table.r.idxmax()
sorted(table.r.tolist(), key=lambda v: (v != v, v)), table.sort_values('r').groupby('k').r.last()"""


@pytest.mark.parametrize("use", MISLED.replace("\n", "; ").split("; "))
def test_a_gap_that_wins_a_ranking_or_upsets_an_order_is_a_fault(use):
    run = checked(SCORES + use)
    assert isinstance(run.ending, pel.Fault) and run.report.faults[0].source


@pytest.mark.parametrize("shown", UNHARMED.splitlines())
def test_a_ranking_that_comes_out_right_despite_a_gap_is_clean(shown):
    run = checked(f"{SCORES}print({shown})")
    assert run.ending is None and run.report.verdict == "clean"


@pytest.mark.parametrize("kind", ["list", "tuple"])
def test_a_short_list_is_data_as_an_array_is(kind):
    start = f"from scipy import stats\nv = {kind}([1, 0.5, np.nan, 1.2])\n"
    assert checked(start + "print(stats.ttest_ind(v, [1, 2]).pvalue)").report.faults[0].source == "`v`"
    assert checked(start + "print(stats.norm.ppf(v)[2:])").report.faults[0].index == (3,)
    assert checked(start + "print(stats.norm.cdf(v), stats.sem(v, nan_policy='omit'))").report.clean
