"""A script's NaN is blamed on its line, operation and element."""

import math

import pellucid as pel
import pytest
from scripts import checked, line_of

#: It leaves a NaN at x[1], which was born on a line of its own.
BORN = "x = np.sqrt(np.array([4.0, -1.0, 9.0, 1.0]))  # cause\n"
PANDAS = "import pandas as pd\n"

USES = [
    "print(x)", "print([{'a': x}])", "f'{x[1]:.2f}'", "'%g' % x[1]", "'{}'.format(x.sum())", "repr(x * 2)",
    "print(x[::-1].copy())", "print(np.roll(x, 1)[2])", "print(np.concatenate([np.ones(2), x])[3])",
    "print(np.where([0, 1, 0, 0], x, 0))", "print(x[[1]])", "print(x.reshape(2, 2).T.ravel()[2])",
    "print(x.tolist()[1])", "print(x.item(1))", "print(float(x[1]) + 1)", "print(np.array(list(x)))",
    "print(np.outer(x, x))", "print(np.ones((2, 4)) @ x)", "print(np.fft.fft(x))", "print(np.cumsum(x)[3])",
    "print(np.linalg.norm(x))", "print(x.astype('float32'))", "print(-x)", "print(sum(x))", "print(np.r_[x, 1])",
    "print(np.einsum('i,i', x, x))", "print(np.tile(x, (2, 1)).mean(axis=0)[1])", "print(np.pad(x, 1)[2])",
    "y = np.zeros(6); y[1:5] = x; print(y[2])", "y = np.zeros(4); y += x; print(y)",
    "y = np.zeros(4); np.add(x, 1, out=y); print(y)", "y = np.zeros(4); np.copyto(y, x); print(y)",
    "y = np.zeros(4); y.flat[0] = x[1]; print(y)", "y = np.zeros(2); np.add.at(y, [0, 1, 0, 1], x); print(y)",
    "y = np.zeros(4, complex); y.imag[:] = x; print(abs(y))", "a, b, c, d = x; print(b)", "print(*x)",
    "y = np.zeros(4, [('a', 'i1'), ('b', 'f8')]); y['b'] = x; print(y)",
    "for v in x: print(v)", "for i, v in enumerate(x): print(v)", "print([v for v in x.flat])",
    "for a, b in x.reshape(2, 2): print(b)", "for i, (a, b) in enumerate(x.reshape(2, 2)): print(b)",
    "print(dict(zip('abcd', x)))", "' '.join(map(str, x))", "t = 0\nfor v in x: t += v\nprint(t)",
    "d = {'t': 0}; d['t'] += x[1]; print(d)", "import math; print(math.exp(x[1]))",
    "import types; s = types.SimpleNamespace(t=1); s.t *= x[1]; print(s)",
    "import copy; print(copy.deepcopy({'x': x}))", "import io; np.save(io.BytesIO(), x)",
    "import json; json.dumps({'x': x.tolist()})", "import logging; logging.error('%s', x)",
    "import io, pickle\nclass A: pass\na = A(); a.x = x; pickle.dump(a, io.BytesIO())",
    "x.argmax()", "np.sort(x)", "x.astype(int)", "np.zeros(4, int)[:] = x", "max(0, x[1])", "(x > 1).sum()",
    "if x[1] < 1: pass", "0 < x[1] < 1", "np.arange(4)[x > 1]", "np.where(x > 1, 1, 0).sum()", "unused = x > 1",
    "((x > 1) & (np.arange(4) > 0)).any()", "assert np.isfinite(x).all()", "int(x[1])",
    "np.testing.assert_allclose(x, 2)", "import sys\nif np.isnan(x).any():\n    sys.exit()",
    "if np.isnan(x[1]):\n    raise ValueError(f'{x[1]}')", "np.linalg.eigvals(x.reshape(2, 2))",
    "np.random.default_rng(0).shuffle(x); print(x)", "print(np.ma.masked_array(x, [1, 0, 0, 0]))",
    "from scipy.interpolate import interp1d; f = interp1d(range(4), x); print(f(0.5))",
    "from scipy.sparse import diags; print(diags(x) @ np.ones(4))",
    "print(sum(2 * v for v in x))", "max(2 * v for v in x)", "min(range(4), key=lambda k: x[k])", "x.tobytes()",
    "list(map('{:.1f}'.format, x))", "np.allclose(x, 1)", "np.isclose(x, 1).sum()", "np.count_nonzero(x)",
    "import statistics; statistics.median(x.tolist())", "np.vectorize(lambda v: int(v > 1))(x)",
    "print(np.where(x > 1, 1.0, 0.0) + 1)", "import operator; operator.lt(x[1], 1)",
    "x.any()", "np.all(x)", "any(x)", "all(v for v in x)", "max([(x[1], 'a'), (x[0], 'b')])",
    "sorted(zip(x, 'abcd'))", "sorted(x.tolist(), reverse=True)", "import heapq; heapq.nlargest(2, x)",
    "import heapq; heapq.nsmallest(2, range(4), key=lambda k: x[k])", "import heapq; heapq.heapify(x.tolist())",
    "max(x.tolist(), default=0)", "f = eval('lambda v: v + 1'); print(f(x))",
    "import csv, io; csv.writer(io.StringIO()).writerows([v] for v in x)",
    "if x[1]: pass", "while not x[1:2]: pass", "x[1] or 1", "1 if 1 and x[1] else 0", "[v for v in x if v]",
    "if x[1] * 2 + x[0]: pass", "bool(x[1])", "x[1] in (0, 1)", "list(filter(None, x))", "print(x.astype(bool))",
    "np.array(x, bool).sum()", "np.zeros(4, bool)[:] = x", "np.logical_not(x).sum()", "np.logical_and(x, 1).sum()",
    "print(np.where(x, 1.0, 0.0))", "np.where(x)", "np.histogram(x, [0, 1, 5])", "np.isin(x, [2])",
    "(x[1], 1) < (2, 0)", "[1, x[1]] >= [1, 0]", "x.tolist() == x.tolist()", "(0,) < (x[1],) < (2,)",
    "[0] * 99 + [x[1]] < [0] * 100", "{'a': x[1]} == {'a': 1}", "sorted([(1, x[1]), (1, 2)])", "min([[x[1]], [1]])",
    "import dataclasses\nA = dataclasses.make_dataclass('A', 'v', order=True)\nA(x[1]) < A(1)",
    "import heapq; heapq.heappush([(1, 'a')], (x[1], 'b'))", "import heapq; heapq.heapreplace([1, 2], x[1])",
    "import bisect; bisect.bisect([1, 2], x[1])", "import bisect; bisect.bisect_left(x, 2)",
    "import bisect; bisect.insort([1, 2], x[1])", "import bisect; bisect.bisect([0] * 99 + [x[1]] + [2] * 99, 1)",
    "d = dict(zip('abcd', x.tolist())); max('abcd', key=d.get)", "min(range(4), key=x.__getitem__)",
    "import operator; sorted(enumerate(x.tolist()), key=operator.itemgetter(1))",
    "d = {'a': x[1], 'b': 1}; max(d.values())", "import collections; print(collections.deque([x[1]]))", "print({x[1]})",
    "import pickle; print(pickle.loads(pickle.dumps(x)))", "import pickle; pickle.dumps(x)",
    "import struct; struct.pack('d', x[1])", "bytes(x)", "print(eval('x + 1'))", "exec('print(x)')",
    "x.astype(str)", "x.__gt__(1)", "np.signbit(x)", "np.char.mod('%f', x)", "x[1].hex()", "print({x[1]: 1})", "np.interp(1, x, range(4))",
    "import queue; queue.PriorityQueue().put((x[1], 1))", "import functools; functools.reduce(max, x)",
    "np.apply_along_axis(np.argmax, 0, x)", "import functools; functools.partial(np.argmax, axis=0)(x)",
    "from scipy import signal; signal.find_peaks(x)", "np.greater.outer(x, x)", "x.astype('m8[s]')",
    "allowed = {1, 2}; x[1] in allowed", "x[1] not in range(3)", "2 in x", "v = x.tolist(); 3 in v",
    "match x[1]:\n    case 0 | 1: pass", "match 'a', x[1]:\n    case 'b', _: pass\n    case 'a', 1: pass",
    "match {'k': x.tolist()}:\n    case {'k': [*_, 1.0, _, _]}: pass", "match x[1]:\n    case float(np.pi): pass",
    "import dataclasses\nA = dataclasses.make_dataclass('A', 'uv')\nmatch A(1, x[1]):\n    case A(1, v=0): pass",
    "np.unique(x, return_inverse=True)", "np.unique(x, True)", "np.unique_counts(x)",
    "print(np.tile(x, 100).astype(object))", "y = np.empty(400, object); y[:4] = x; print(y[:300].copy())",
    "y = np.empty(400, object); y[7] = x[1]; print(y)",
    *(PANDAS + use for use in [
        "print(pd.Series(1, index=x))", "print(pd.Index(x))", "print(pd.DataFrame({'a': x, 'b': 1}).set_index('a') * 2)",
        "print(pd.Series(1, index=x).iloc[[1, 2]].reset_index())", "print(pd.Series(1, index=x).index[1])",
        "print(pd.DataFrame({'b': 1}, x).T)", "pd.Series(1, index=x).to_csv()", "(pd.Index(x) > 1).sum()",
        "for v in pd.Series(1, index=x).index: print(v)", "print(pd.Series(1, index=x).index.tolist())",
        "pd.DataFrame({'a b': x}).eval('c = `a b` > 1')", "v = x[1]; pd.DataFrame({'a': [1]}).query('a > @v')",
        "pd.eval('x > 1')", "pd.cut(x, [0, 1, 5])",
        "import io; pd.to_pickle(pd.Series(x), io.BytesIO())",

        "print(pd.DataFrame({'g': list('aabb'), 'k': list('uvuw'), 'v': x}).pivot(index='g', columns='k', values='v'))",
        "print(pd.DataFrame({'a': np.tile(x, 100), 'b': 'text'}).values)",
        "pd.DataFrame({'a': x, 'b': list('pqrs')}).sort_values('a')['b'].values[-1]", "pd.Series(x).eq(1).sum()",
        "pd.Series(x).sort_values()[::-1].head(1)", "pd.Series(x).sort_values().index.tolist()[-2:]",
        "pd.DataFrame({'a': x, 'b': 1}).sort_values('a').drop_duplicates('b', keep='last')",
        "pd.Series(x).sort_values().index[-1]", "pd.Series(x).astype(bool).sum()",
        "pd.DataFrame({'a': x, 'b': list('pqrs')}).sort_values('a').b.iloc[-1]",
        "t = pd.DataFrame({'a': x, 'b': 1}).sort_values(by=['a']).reset_index(drop=True); t['b'].tail(2)",
        "print(pd.DataFrame({'a': 1, 'b': x}).melt())", "print(pd.DataFrame({'a': x, 'b': 'text', 'c': 1}).T)",
        "pd.DataFrame({'a': x, 'b': 'text', 'c': 1}).apply(lambda row: row.a > 1, axis=1)",
        "pd.Series(x).map('{:.1f}'.format)", "pd.DataFrame({'a': x}).query('a > 1')", "pd.Series(x).between(0, 1).sum()",
        "print(pd.DataFrame({'a': x, 'b': 'text'}).values)",
        "print(pd.Series(x) * 2)", "print(pd.DataFrame({'a': x, 'b': 1}).values)", "pd.DataFrame({'a': x}).to_csv()",
        "t = pd.DataFrame({'a': [1, 2, 3, 4]}); t['b'] = x; print(t[['b']].iloc[:2])", "print(pd.Series(x).iloc[1])",
        "t = pd.DataFrame({'a': x}); t.loc[0, 'a'] = 1; print(t.shift(1).iloc[2:])", "(pd.Series(x) > 1).sum()",
        "for v in pd.Series(x): print(v)", "print(pd.Series(x).to_numpy().mean())",
        "for _, row in pd.DataFrame({'a': x, 'b': 'text', 'c': 1}).iterrows(): print(row['a'])",
    ]),
]  # fmt: skip


@pytest.mark.parametrize("use", USES)
def test_each_way_to_harm_leads_back_to_the_birth(use):
    report = checked(BORN + use).report
    assert report.faults and not report.reason, report
    fault = report.faults[0]
    assert (fault.op, fault.line, fault.index, fault.operands) == ("sqrt", 2, (1,), (-1,))


#: Row 0 has missing data, row 5 a negative number and row 7 two equal ones.
GAPPY = """from scipy import stats
a = np.arange(1.0, 25).reshape(12, 2); a[0, 0] = np.nan; a[5, 1] = -1; a[7] = 3
"""
#: The first group has missing data, and the second is constant.
GROUPS = f"""{PANDAS}from scipy import stats
s = pd.Series([1, np.nan, 3, 0, 0, 0]); g = s.groupby(list('uuuvvv'))
"""
BIRTHS = [
    ("a = np.arange(3.0)\nb = 1 + a / a  # cause", "divide", (0,), (0, 0)),
    ("b = np.ones(3)\nb /= np.arange(3)[::-1]  # cause", "divide", (2,), (1, 0)),
    ("b = np.ones((300, 300))\nb[1:] /= np.eye(300)[1:] - 1  # cause", "divide", (0, 1), (1, 0)),
    ("a = 1e308\nb = a * 10  # cause", "multiply", (), (1e308, 10)),
    ("b = np.float32(3e38) + np.float32(2 ** 127)  # cause", "add", (), None),
    ("with np.errstate(all='ignore'):\n    b = np.log(np.arange(2))  # cause", "log", (0,), (0,)),
    ("b = np.array([1 + 1j, 0]) / np.array([1, 0])  # cause", "divide", (1,), (0, 0, 0)),
    ("a = np.array([np.inf, 1])\nb = a - a  # cause", "subtract", (0,), (math.inf, math.inf)),
    ("b = np.array([np.inf, 1e30], 'f4') * 1e30  # cause", "multiply", (1,), None),
    ("b = np.array([1, 1e6]).astype('f2')  # cause", "astype", (1,), (1e6,)),
    ("b = np.zeros(2, 'f2')\nb[:] = np.array([1, 1e6])  # cause", "assign", (1,), (1e6,)),
    ("b = np.full((2, 2), 1e200) @ np.array([[1, 1e200]] * 2)  # cause", "matmul", (0, 1), ()),
    ("b = np.ones((2, 0)).mean(axis=1)  # cause", "mean", (0,), ()),
    ("b = np.corrcoef(np.ones(3), np.arange(3))  # cause", "numpy.corrcoef", (0, 0), ()),
    ("b = np.linalg.det(np.eye(3) * 1e200)  # cause", "numpy.linalg.det", (), ()),
    ("from scipy import special\nb = special.logit([0.5, 2])  # cause", "logit", (1,), (2,)),
    ("from scipy import stats\nb = stats.zscore([1, 1])  # cause", "scipy.stats.zscore", (0,), ()),
    ("from scipy import stats\nb = stats.pearsonr([1, 1], [1, 2])[0]  # cause", "scipy.stats.pearsonr", (), ()),
    ("f = eval('lambda v: np.log(v)')  # cause\nb = f(np.array([1, -1]))", "log", (1,), (-1,)),
    ("b = eval('np.log(-np.ones(2))')  # cause", "log", (0,), (-1,)),
    ("a = np.zeros(2)\nexec('b = 1\\nb /= a')  # cause", "divide", (0,), (1, 0)),
    ("b = list(map(np.log, [1, -1.0]))  # cause", "log", (), (-1,)),
    ("b = np.fromfunction(np.divide, (1, 1))  # cause", "divide", (0, 0), (0, 0)),
    ("from scipy import stats\nb = stats.norm.ppf([0.5, 2])  # cause", "norm_gen.ppf", (1,), ()),
    (PANDAS + "b = pd.Series([np.nan, -1]).apply(np.log)  # cause", "Series.apply", (1,), ()),
    (PANDAS + "b = pd.Series([1, 1]).corr(pd.Series([1, 2]))  # cause", "Series.corr", (), ()),
    ("import sympy\nf = sympy.lambdify('t', 'sqrt(t)', 'numpy')\nb = f(-np.ones(1))  # cause", "_lambdifygenerated", (0,), ()),
    ("b = np.vectorize(lambda v:\n    v / np.float64(0))([0.0])  # cause", "divide", (), (0, 0)),
    (PANDAS + "t = pd.DataFrame({'a': [1, 0], 'n': [1, 0]})\nb = t.a / t.n  # cause", "divide", (1,), (0, 0)),
    (PANDAS + "t = pd.DataFrame({'a': [1, 2], 'c': [3, 3]})\nb = (t - t.mean()) / t.std()  # cause", "divide", (0,), (0, 0)),
    (PANDAS + "b = pd.Series([1, 0, 0]).pct_change()  # cause", "Series.pct_change", (2,), ()),
    (PANDAS + "b = pd.DataFrame({'a': [1, 0]}).eval('c = a / a')  # cause", "DataFrame.eval", (1,), ()),
    (PANDAS + "b = 1 / pd.Series([1, None, 0], dtype='Int64')  # cause", "divide", (2,), (1, 0)),
    (PANDAS + "b = pd.DataFrame({'a': [1, 0], 'age': [1, np.nan]}).eval('a / a')  # cause", "DataFrame.eval", (1,), ()),
    (PANDAS + "b = pd.Series([1, np.nan, 0, 0]).pct_change()[3:]  # cause", "Series.pct_change", (3,), ()),
    (PANDAS + "b = pd.Series([1, np.nan, 2]).corr(pd.Series([1, 1, 1]))  # cause", "Series.corr", (), ()),
    (PANDAS + "s = pd.Series([1, 2, 2])\nb = s.rolling(2).corr(s)  # cause", "Rolling.corr", (2,), ()),
    (PANDAS + "s = pd.Series([1, 2, 3, 3])\nb = s.groupby([0, 0, 1, 1]).corr(s)  # cause", "SeriesGroupBy.corr", (1,), ()),
    ("from scipy import stats\nb = stats.norm.ppf(np.array([np.nan, 2]))  # cause", "norm_gen.ppf", (1,), ()),
    ("from scipy import stats\nb = stats.truncnorm.logpdf([1, -1], 0, np.inf)  # cause", "truncnorm_gen.logpdf", (1,), ()),
    ("from scipy import stats\na = np.array([[1, 0], [np.nan, 0], [2, 0]])\nb = stats.ttest_1samp(a, 0, nan_policy='omit').pvalue  # cause", "scipy.stats.ttest_1samp", (1,), ()),
    ("from scipy.optimize import curve_fit\nb = curve_fit(lambda t, p, q: p * t, [1, 2], [1, 3], bounds=(-np.inf, np.inf))  # cause", "scipy.optimize.curve_fit", (0, 0), ()),
    (PANDAS + "t = pd.DataFrame({'k': np.log([1, 0]), 'v': 1})  # cause\nb = t.groupby('k').v.mean()", "log", (1,), (0,)),
    (PANDAS + "from scipy import stats\nb = pd.DataFrame({'a': [1, 1]}).apply(stats.zscore)  # cause", "DataFrame.apply", (0,), ()),
    (GAPPY + "b = stats.gmean(a, axis=1)  # cause", "scipy.stats.gmean", (5,), ()),
    (GAPPY + "b = stats.gmean(a, 1)  # cause", "scipy.stats.gmean", (5,), ()),
    (GAPPY + "b = stats.gmean(a.T)  # cause", "scipy.stats.gmean", (5,), ()),
    (GAPPY + "b = stats.zscore(a, axis=1)  # cause", "scipy.stats.zscore", (7, 0), ()),
    (GAPPY + "b = stats.skew(a, 1)  # cause", "scipy.stats.skew", (7,), ()),
    (GAPPY + "import sympy\nf = sympy.lambdify('t', 'sqrt(t)', 'numpy')\nb = f(a)  # cause", "_lambdifygenerated", (5, 1), ()),
    (GAPPY + "import sympy\nf = sympy.lambdify('t', 'sqrt(t)', 'numpy')\na[0, 1] = -1\nb = f(a)  # cause", "_lambdifygenerated", (0, 1), ()),
    (GAPPY + "from scipy.spatial import distance\na[3] = 0\nb = distance.cdist(a, a[8:], 'cosine')  # cause", "scipy.spatial.distance.cdist", (3, 0), ()),
    (GAPPY + "b = stats.norm.pdf(a, 0, [1, 0])  # cause", "norm_gen.pdf", (0, 1), ()),
    ("from scipy import stats\nhits = np.array([15, 20])\nb = stats.norm.ppf(hits / 20)  # cause", "norm_gen.ppf", (1,), ()),
    ("from scipy.interpolate import interp1d\nf = interp1d([0, 0, 1, 2], np.array([0, 2, 4, np.nan]), fill_value='extrapolate')\nb = f([0.5, -1])  # cause", "scipy.interpolate.interp1d", (1,), ()),
    ("b = np.nanmean(np.array([[np.inf, -np.inf, np.nan]]), axis=1)  # cause", "nanmean", (0,), ()),
    ("b = np.nanstd(np.array([[np.nan] * 2, [1, np.nan]]), axis=1, ddof=1)  # cause", "nanstd", (1,), ()),
    ("b = np.vectorize(lambda v:\n    np.sqrt(v * 2))(np.array([1, np.nan, -1]))  # cause", "sqrt", (), (-2,)),
    (GROUPS + "b = g.transform(stats.zscore, nan_policy='omit')  # cause", "SeriesGroupBy.transform", (3,), ()),
    (GROUPS + "b = g.transform(stats.zscore)  # cause", "SeriesGroupBy.transform", (3,), ()),
    (GROUPS + "b = g.agg(stats.skew)  # cause", "SeriesGroupBy.aggregate", (1,), ()),
    (GROUPS + "b = g.pct_change()  # cause", "SeriesGroupBy.pct_change", (4,), ()),
    (GROUPS + "b = s.pct_change(2, fill_method=None)  # cause", "Series.pct_change", (5,), ()),
    (GROUPS + "b = s.rolling(3).corr(pd.Series(range(6)))  # cause", "Rolling.corr", (5,), ()),
    (PANDAS + "b = pd.Series([1.0])[:0].mean()  # cause", "Series.mean", (), ()),
    (PANDAS + "b = np.log(pd.Series([1, np.nan, -1]))  # cause", "log", (2,), (-1,)),
    (PANDAS + "b = pd.Series([1, 0, 1]).pct_change().dropna()  # cause", "Series.pct_change", (2,), ()),
]  # fmt: skip


@pytest.mark.parametrize(("body", "op", "index", "operands"), BIRTHS)
def test_a_birth_is_named(body, op, index, operands):
    run = checked(body + "\nprint(b)")
    assert isinstance(run.ending, pel.Fault), run.report
    fault = run.report.faults[0]
    assert (fault.op, fault.line, fault.index) == (op, line_of(body), index)
    assert operands is None or fault.operands == operands


def test_a_report_names_the_variables_and_marks_the_operation():
    body = """
        import pellucid as pel
        def speed(momentum, rho):
            return 2 * abs(momentum / rho) + 1
        with pel.scope("flux"):
            v = speed(np.ones((2, 2)), 1 - np.eye(2)[::-1])
        print(v.max())
    """
    assert str(checked(body).report) == (
        "fault: divide gave Inf\n"
        "  at       script.py:4, in speed\n"
        "  code     return 2 * abs(momentum / rho) + 1\n"
        "                          ^^^^^^^^^^^^^^\n"
        "  scope    flux\n"
        "  element  [0, 1] of float64[2, 2]\n"
        "  operands momentum = 1, rho = 0\n"
        "  value    inf\n"
        "  then     abs [0, 1] = inf  →  multiply [0, 1] = inf  →  add [0, 1] = inf  →  max [] = inf\n"
        "           →  printed at script.py:7\n"
        "  try      guard the divisor against zero"
    )


def test_of_many_births_in_one_array_the_harmful_one_is_blamed():
    body = """
        a = np.log(np.linspace(-1, 1, 100))
        a[60:] /= np.arange(40) - 7  # cause
        print(a[50:].sum())
    """
    faults = checked(body).report.faults
    assert [(each.line, each.index) for each in faults] == [(line_of(body), (7,))]


def test_a_harmful_birth_among_a_loops_harmless_ones_has_its_own_element_and_operands():
    body = """
        x = np.arange(4.0)
        for step in range(50):
            x[3] -= step == 40
            inverse = (step + 1) / (x[:, None] - x)  # cause
            force = np.where(np.eye(4), 0, inverse * 2).max(axis=1)
            print(force[2] + 1)
    """
    fault = checked(body).report.faults[0]
    assert (fault.line, fault.index, fault.operands) == (line_of(body), (2, 3), (41, 0))
    assert [(link.op, link.index) for link in fault.chain] == [("max", (2,)), ("add", ())]


SILENT = [
    ("x = np.array([3, 400], 'f2')\ns = x * x  # cause\nx / (np.sqrt(s.mean()) + 1e-3)", "multiply"),
    ("x = np.full((2, 2), 1e20, 'f4')\nn = np.linalg.norm(x, axis=1)  # cause\nx /= n[:, None]", "numpy.linalg.norm"),
    ("x = np.array([4e4, 5e4], 'f2')\nt = x.sum()  # cause\nnp.divide(x, t)", "sum"),
    ("s = np.array([1, 1e20, 1e30], 'f4') ** 2  # cause\ns.argmax()", "pow"),
    ("s = -np.exp(np.array([[1, 800], [800, 900.0]]))  # cause\nnp.argmin(s, 1)", "exp"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "op"), SILENT)
def test_an_overflow_that_leaves_a_wrong_finite_result_is_a_fault(body, op):
    fault = checked(body).report.faults[0]
    assert (fault.op, fault.line, fault.overflowed) == (op, line_of(body), True)


GAPS = [
    "import io\na = np.genfromtxt(io.StringIO('1,,3'), delimiter=',')  # cause\nprint((a * 2).mean())",
    "a = np.ones(3)\na[1] = np.nan  # cause\nprint(a @ a)",
    "a = np.array([1, np.nan])  # cause\na.argmax()",
    "a = np.array([1, np.nan])  # cause\nassert not np.isnan(a / 2).any()",
    PANDAS + "import io\nt = pd.read_csv(io.StringIO('a,b\\n1,2\\n,3'))  # cause\nprint(t['a'].values.sum())",
]


@pytest.mark.parametrize("body", GAPS)
def test_a_gap_in_data_counts_once_it_spoils_other_values(body):
    fault = checked(body).report.faults[0]
    assert (fault.line, fault.index, fault.op) == (line_of(body), (1,), None)
    assert fault.source


@pytest.mark.parametrize(
    "step",
    ["t = t * v", "t += v * 2", "t = 0.9 * t + 0.1 * v", "u = t - v; t = u", "u = t * v; t = u", "t *= v"],
)
def test_a_gap_spoils_what_a_loop_gathers(step):
    fault = checked(f"t = 1\nfor v in np.array([1, np.nan, 2]): {step}\nprint(t)").report.faults[0]
    assert (fault.line, fault.op, fault.source) == (3, None, "`v`")


@pytest.mark.parametrize(
    "call", ["np.percentile(a, 50, method='nearest')", "gaussian_filter(a, 3, cval=np.nan)"]
)
def test_a_gap_that_a_library_spreads_is_a_fault_whatever_the_options(call):
    body = (
        f"from scipy.ndimage import gaussian_filter\na = np.ones(40)\na[20] = np.nan  # cause\nprint({call})"
    )
    fault = checked(body).report.faults[0]
    assert (fault.line, fault.index, fault.op) == (line_of(body), (20,), None)


SOLVERS = [
    "curve_fit(lambda t, a: a * bad(t), np.arange(-1.0, 3), np.ones(4))",
    "minimize(lambda p: bad(p - 5).sum(), [1.0])",
    "solve_ivp(lambda t, y: bad(1 - t) + y, (0, 2), [1.0])",
    "print(odeint(lambda y, t: bad(1 - t) + y, [1.0], [0, 0.5, 2]))",
    "print(quad(bad, -1, 1))",
    "fsolve(bad, -1.0)",
    "brute(lambda p: bad(p[0]), [(-1, 1)], finish=None)",
    "least_squares(lambda p: bad(p - 5), [1.0])",
]


@pytest.mark.parametrize("call", SOLVERS)
def test_a_callbacks_nan_is_a_fault_if_the_solver_never_recovers(call):
    body = f"""
        from scipy.integrate import odeint, quad, solve_ivp
        from scipy.optimize import brute, curve_fit, fsolve, least_squares, minimize
        def bad(t):
            return np.sqrt(t)  # cause
        {call}
    """
    assert checked(body).report.faults[0].line == line_of(body)


def test_a_fault_that_is_swallowed_still_counts_unless_it_was_caught_by_name():
    body = BORN + "import pellucid as pel\ntry:\n    print(x)\nexcept {}:\n    pass"
    assert checked(body.format("Exception")).report.verdict == "fault"
    assert checked(body.format("pel.Fault")).report.verdict == "clean"


LOST = (
    [
        BORN + "y = np.ones(4); memoryview(y)[:] = memoryview(x)\n" + use
        for use in (
            "print(y)",
            "f'{y[1]}'",
            "y.tobytes()",
            "y.argmax()",
            "y > 1",
            "print(np.array(y) * 2)",
            "if y[1]: pass",
        )
    ]
    + [
        BORN + gaps + lose + "\nprint(y)"
        for gaps in ("np.full(2, np.nan)\n", "gaps = -np.full(2, np.nan)\n")
        for lose in (
            "y = np.ones(4); memoryview(y)[:] = x.data",
            "import ctypes; y = np.ones(4); ctypes.memmove(y.ctypes.data, x.ctypes.data, 32)",
            "room = bytearray(32); y = np.frombuffer(room); np.frombuffer(room)[:] = x",
        )
    ]
    + [
        "x = np.log(np.zeros(4))\ny = np.ones(4); memoryview(y)[:] = memoryview(x)\nprint(y * 2, np.inf)",
        "x = np.log(np.zeros(4))\nimport codecs\nprint(np.ndarray(4, buffer=codecs.raw_unicode_escape_decode(x)[0].encode('latin1')))",
        "print(list(map(eval, ['np.log(np.zeros(2))'])))",
        "print(np.nan, list(map(eval, ['np.zeros(2) / 0'])))",
        "print(list(map(eval, ['np.log(-np.ones(2))'])))",
        "print(eval(compile('np.log(-np.ones(2))', 'formula', 'eval')))",
    ]
)


@pytest.mark.parametrize("body", LOST)
def test_a_harmful_nan_whose_trail_was_lost_is_not_clean(body):
    report = checked(body).report
    assert report.verdict == "unknown" and "script.py:2" in report.reason


def test_a_nan_in_a_multiindex_is_not_clean():
    report = checked(BORN + PANDAS + "pd.DataFrame({'a': x, 'b': 1}).set_index(['a', 'b'])").report
    assert report.verdict == "unknown" and "MultiIndex" in report.reason


def test_a_file_that_exec_runs_is_checked(tmp_path):
    (file := tmp_path / "part.py").write_text(BORN + "print(x)")
    fault = checked(f"name = {str(file)!r}; exec(compile(open(name).read(), name, 'exec'))").ending
    assert (fault.op, fault.file, fault.line) == ("sqrt", str(file), 1)


def test_under_strict_every_birth_is_a_fault():
    assert checked(BORN, "nan-check=strict").ending.op == "sqrt"
    assert [note.op for note in checked(BORN, "nan-check").report.notes] == ["sqrt"]


def test_source_tracebacks_name_the_callers():
    fault = checked("def f(x):\n    return np.log(x)\nprint(f(0))", "nan-check,source-tracebacks").ending
    assert [(frame.function, frame.line) for frame in fault.stack[:2]] == [("f", 3), ("<module>", 4)]


UNWRITTEN = [
    ("a + 1", "add"), ("a.sum()", "sum"), ("print(a)", "print"), ("a[3] * 2", "multiply"),
    ("np.concatenate([a, a])[7:].max()", "max"), ("b = a.copy(); b[:3] = 0; b @ b", "matmul"),
    ("np.ones(9)[a.astype(int)]", "subscript"), ("for v in a: v + 1", "add"),
]  # fmt: skip


@pytest.mark.parametrize(("use", "op"), UNWRITTEN)
def test_a_use_of_unwritten_memory_is_named(use, op):
    fault = checked("a = np.empty(4)\na[:3] = 1\n" + use, "uninitialized-read-check").report.faults[0]
    assert (fault.kind, fault.op, fault.line, fault.index) == ("uninitialized", op, 4, (3,))
    assert fault.allocated_at == "script.py:2"


@pytest.mark.parametrize(
    "write",
    [
        "a[:] = 1", "a.fill(1)", "for i in range(4): a[i] = i", "np.add(np.ones(4), 1, out=a)",
        "np.add(np.ones(4), 1, a)", "np.random.default_rng(0).random(out=a)", "np.dot(np.eye(4), np.ones(4), out=a)",
        "import io; io.BytesIO(bytes(32)).readinto(a)", "a[:2] = 1; a = a[:2]", "a[:2] = 1; a = np.where([1, 1, 0, 0], a, 0)",
    ],
)  # fmt: skip
def test_memory_that_was_written_may_be_used(write):
    report = checked(f"a = np.empty(4)\n{write}\nprint(a.sum())", "uninitialized-read-check").report
    assert report.clean, report
