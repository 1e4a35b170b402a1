"""Under the checks a script is the same program, and healthy work raises no alarm."""

import sys
import textwrap

import pytest
from scripts import checked, plain

#: It leaves an Inf at x[0] and a NaN at x[1].
BORN = "v = np.array([0.0, -1.0, 9.0, 1.0])\nx = np.log(v)\n"
PANDAS = "import pandas as pd\n"

HARMLESS = [
    "print('a' in {'a': x[1]}, x[0] in {2}, 'a' in ['b', x[1]], np.nan in x.tolist())",
    "match 'a', x[1]:\n    case 'a', None: pass\n    case 'a', _: pass\n    case _, 0: pass",
    "match x[1]:\n    case 'a' | None: pass\n    case float(v): pass", "np.unique(x)",
    "gaps = np.array([1, np.nan])\nfor v in gaps: print(v, v > 0)\nfor v in -gaps: print(v)",
    "y = np.log(np.zeros(1)); print(np.full(2, np.inf) * 2)",
    "import json; y = np.log(np.zeros(1)); print(np.array(json.loads('[1e999]')) + 1)",
    "import pandas as pd; t = pd.DataFrame({'a': x, 'b': 1}); print(t.eval('a = b > 0'), t.eval('a != a').sum())",
    "import pandas as pd; s = pd.Series(1, index=x); print(s.sum(), s.values, s.to_csv(index=False), s.iloc[2:])",
    "import pandas as pd; print(pd.Series([1, np.nan]).value_counts(dropna=False), pd.Series(1, [np.inf]))",
    "print(x[2:], x[3], x.shape, len(x))", "print(np.where(v > 0, x, 0))", "x[:2] = 0; print(x)",
    "x[~np.isfinite(x)] = np.nan; print(x)", "print(x[np.isfinite(x)].mean())", "print(np.nan_to_num(x))",
    "print(np.nanmax(x), np.nanmedian(x))", "print(np.exp(x)[[0, 2]])", "print(np.fmax(x, 0))",
    "print(np.select([v > 0], [x], np.inf))", "print(np.ma.masked_invalid(x).mean(), np.ma.masked_invalid(x))",
    "print(x[np.isfinite(x) & (x > 1)])", "print((v <= 0) | (x > 1))", "print(x[x == x][1:])", "print(x != np.inf)",
    "ok = x > 1; ok &= v > 0; print(ok)", "x[x > 1] = 1; print(x[2:])", "print(np.where(x > 1, 1, x)[2:])",
    "print(np.sum(x, where=v > 0))", "print(np.tile(x, (2, 1)).sum(axis=0)[2:])", "print(np.delete(x, [0, 1]))",
    "print((np.stack([x, v]) @ np.ones(4))[1])", "print(np.maximum(x, np.inf)[0])", "np.putmask(x, v <= 0, 0); print(x)",
    "np.copyto(x, np.inf, where=v <= 0); print(x)", "x[0] = np.inf; x[1] = np.nan; print(x)", "x.fill(np.nan); print(x)",
    "print([y for y in x if np.isfinite(y)])", "print([a for a, y in zip(v, x)])", "print(sorted(zip(v, x))[2:])",
    "try:\n    int(x[1])\nexcept ValueError as error:\n    print(error)", "import logging; logging.debug('%s', x)",
    "from scipy.special import logsumexp; print(logsumexp(x[[0, 2]]))", "print(np.isnan(x).sum()); {}['key']",
    "bad = np.isnan(x)\nx[bad] = 0\nassert len(x) == 5", "print(np.concatenate([x, [np.inf, np.nan]])[2:])",
    "import pellucid as pel\nwith pel.allow_nonfinite():\n    print(x); y = np.log(v)\nprint(y, y.sum())",
    "import sys\nif np.isnan(x).any():\n    print('some')\nsys.exit(0)",
    "print(np.where(np.isnan(x), 0, np.where(x > 1, 2, 1)))", "print(np.allclose(x, x, equal_nan=True))",
    "print(x[2:].all(), np.any(x, where=v > 0), any(np.isnan(x)), max([(1, x[1]), (2, 0)]))",
    "import heapq; print(heapq.nlargest(2, zip(v, x)))", "f = eval('lambda y: np.nan_to_num(y)'); print(f(x))",
    "print(max(y for y in x if y == y), np.vectorize(lambda y: 0 if np.isnan(y) else y > 1)(x))",
    "print(bool(x[0]), 1 if [x[1]] else 0, 0 or x[2], [y for y in x if np.isfinite(y) and y])",
    "print([y for y in x if y > 0 and np.isfinite(y)], x.astype(bool) & np.isfinite(x))",
    "print((1, x[1]) < (2, 0), [x[1], 1] == [0, 2], sorted([(2, x[1]), (1, 0)])[0], np.where(v, 1, 0))",
    "import heapq; h = [(1, 0)]; heapq.heappush(h, (2, x[1])); heapq.heappush(h, (x[0], 0)); print(len(h))",
    "d = {'a': x[1], 'b': 1, 'c': 2}; print(max('bc', key=d.get), sorted([2, -3], key=abs))",
    "import pickle; print(pickle.loads(pickle.dumps({'x': x}))['x'][2:])", "print(float('nan'), [np.nan])",
    "print(eval('x[2:]'), eval('[1, np.nan]'), eval(' float(\"nan\")'))", "print(np.histogram(x[[0, 2]], [0, 5]))",
    "a = np.zeros(2); a.fill(np.nan); print(a)", "print(float('-NAN'[1:]), np.isin(x, [np.nan, -np.inf]))",
    "print(list(map(abs, v)), list(filter(None, v)), np.interp(0, v[1:3], x[2:]))",
    *(PANDAS + use for use in [
        "s = pd.Series(x); print(s.isin([np.nan]), s.ne(s), s.sort_values()[::-1].tail(1).index, s.sort_values()[:1].index)",
        "t = pd.DataFrame({'a': x, 'b': v}).sort_values('a', ascending=False); print(t.head(2), t.b.iloc[0], t.b)",
        "s = pd.Series(x).sort_values(); print(s.dropna().index[-1], s.iloc[-2], s.index[0])",
        "print(pd.Series(x).sort_values(na_position='last').index[-1])",
        "print(pd.DataFrame({'x': x[1:]}).query('x == x'), np.where(np.isnan(x), 0, x > 1))",
        "s = pd.Series(v); print(s.rolling(2).corr(s * s), s.to_frame('a').eval('c = a.shift(1) + a'))",
        "print(pd.Series(x).where(v > 0))", "print(pd.DataFrame({'x': x, 'v': v}).to_csv(columns=['v']))",
        "print(pd.Series(x).replace(-np.inf, np.nan).dropna())", "print(pd.Series(x[1:]).mean())",
        "t = pd.DataFrame({'a': x, 'b': [np.nan, 1, 2, 3]}); print(t['b'], t[['b']] * 2, t.iloc[2:])",
        "t = pd.DataFrame({'a': x}); t.loc[:1, 'a'] = np.nan; print(t)", "print(pd.Series(x[1:]).fillna(0))",
        "t = pd.DataFrame({'a': x, 'b': [1, 1, 1, np.nan], 'c': 'text'})\nfor i, row in t.iterrows(): i > 1 and print(row.b)",
        "print(pd.Series(x[[0, 2]]).replace(-np.inf, np.nan))",
    ]),
]  # fmt: skip

#: The harmless birth is in the same row as the missing age.
FRAME = """import pandas as pd
t = pd.DataFrame({'g': list('aab'), 'k': list('uvu'), 'age': [31, 22, np.nan], 'n': [4, 5, 0]})
t['r'] = t.n / t.n
"""

GAPPY = """from scipy import ndimage, special, stats
a = np.arange(1.0, 25).reshape(12, 2); a[2, 0] = np.nan
"""

INTENDED = [
    *(FRAME + use for use in [
        "t['r'] = t.r.fillna(0); print(t.to_csv(), t.melt(['g', 'k']), *t.iterrows())",
        "for row in t.itertuples(): print(row.age)", "for _, row in t.iterrows(): print(row['age'])",
        "from scipy import stats; print(pd.DataFrame(stats.rankdata(t[['age', 'r']], axis=0, nan_policy='omit'))[0])",
        "t.loc[t.n == 0, 'r'] = 0; print(t)", "print(t.assign(s=t.r)[['age']], t.set_index(['g', 'age']).n)",
        "print(t.pivot(index='g', columns='k', values='n'), pd.concat([t, t[['n']]]).tail(1))",
        "print(pd.concat([t[['age']], t.r], axis=1).age, t[['age', 'n']].assign(empty=np.nan).corr())",
        "print(t.groupby('g').age.apply(lambda s: s.max() - s.min()), t.age.rolling(2).corr(t.n))",
    ]),
    *(GAPPY + use for use in [
        "print(stats.gmean(a, axis=1), stats.gmean(a.T), stats.zscore(a, 1), stats.entropy(a, axis=1), special.softmax(a, -1))",
        "a[5, 1] = -1; print(stats.gmean(a, axis=1)[:5])", "a[5, 1] = np.sqrt(-1); print(stats.gmean(a, axis=1)[:5])",
        "print(np.gradient(a), np.convolve(a[:, 0], [1, -2, 1], 'same'), np.convolve(a[:, 0], [1, 1], 'valid'))",
        "print(ndimage.laplace(a[:, 0]), ndimage.shift(a, (3, 0), order=0), ndimage.sobel(a[:, 0]), np.sinc(-a))",
        "from scipy.spatial import distance; print(distance.cdist(a, a), distance.pdist(a), np.cross(a[:, [0, 1, 1]], [1, 2, 3]))",
        "k = 2; print(np.vectorize(lambda c: c * k + 32)(a), ndimage.generic_filter(a, lambda w: w[4] - np.nanmedian(w), 3))",
        "print(ndimage.rotate(a, 30, order=1, cval=np.nan), ndimage.map_coordinates(a, [[2, 0], [0, 0]], order=0))",
        "print(stats.norm.ppf(np.linspace(0, 1, 5)), stats.norm.isf(0), stats.norm.interval(1), stats.norm.pdf(a, 0, [1, 2]))",
        "from scipy.interpolate import interp1d; print(interp1d(range(12), -a[:, 0], bounds_error=False)([1.5, 30]))",
        "from scipy.interpolate import interp1d; print(interp1d([0, 1], [0, 1], bounds_error=False, fill_value=np.inf)(2))",
        PANDAS + "g = pd.DataFrame(a).groupby([0, 1, 2] * 4); print(g.agg(stats.skew), g[0].transform(stats.zscore, nan_policy='omit'), g.pct_change())",
        "print([c * 1.8 + 32 for c in a[:, 0]], [round(np.log(c), 2) for c in a[:, 0]])",
        "print(np.polyval([1, 2], a), np.linalg.norm(a, axis=1), np.percentile(a, [5, 95], axis=1), np.trapezoid(a))",
    ]),
    "x = np.array([1, 800.0]); e = np.exp(x); print(1 / (1 + e), x / np.sqrt(1 + e), np.divide(x, np.cosh(x) ** 2), e.argmax())",
    "x = np.array([1, 800.0]); np.exp(x); print(np.log(x * 0).argmin(), x / (1 / (x * 0)), np.exp([x, x]).argmax(1))",
    "a = np.ones((3, 2)); a[:, 0] = a[1] = np.nan; print(a - np.nanmean(a, axis=0))",
    "from scipy import optimize; print(optimize.Bounds(lb=0).ub)",
    "from scipy import stats; print(stats.bootstrap([range(9)], np.mean, alternative='less', rng=1).confidence_interval)",
    "from scipy import stats; a = np.array([[1, np.nan], [np.nan] * 2, [2, np.nan]]); print(stats.zscore(a, nan_policy='omit'), stats.sem(a, nan_policy='omit'))",
    "a = np.full(3, np.nan); a[0] = 1; print(a, a * 2, a > 0, np.sort(a), np.nanmean(a), a[1])",
    "print(np.nan, float('nan'), float('inf') + 1, -np.inf, np.ones(2) * np.nan)",
    "d = np.full((2, 2), np.inf); d[0] = 1; print(np.minimum(d, d + d.T), d.sum(axis=1), d.max(), d.argmin())",
    "a = np.array([[1, np.nan], [2, np.nan]]); print(a.mean(axis=0), np.nanmean(a, axis=0), np.r_[a[0], np.inf])",
    "print(np.divide(1, [0, 2.0], out=np.full(2, np.nan), where=np.array([False, True])))",
    "import io; print(np.loadtxt(io.StringIO('1 nan inf')) + 1)",
    "print(np.diff([1, np.nan, 3]), np.unique([1, np.nan]))",
    "from scipy.optimize import minimize\nprint(minimize(lambda p: p[0] - np.log(p[0]) / 100, [1.0], method='Nelder-Mead', options={'maxiter': 15}).fun)",
    "from scipy.sparse.csgraph import dijkstra; print(dijkstra(np.zeros((2, 2))))",
    "from scipy.optimize import minimize\nprint(minimize(lambda p: p[0] - np.log(p[0]), [5.0], method='Nelder-Mead',"
    " options={'initial_simplex': [[5], [15]]}).x.round(2))",
    PANDAS + "s = pd.Series([1.0, 2, 4]); print(s.shift(), s.diff() / s, s.rolling(2).mean(), s + s[1:], s.pct_change())",
    PANDAS + "s = pd.Series([1.0, 2], pd.to_datetime(['2020-01-01', '2020-01-03'])); print(s.resample('D').apply(lambda v: v.max() - v.min()))",
    PANDAS + "s = pd.Series([1.0, 2]); print(s.align(s[1:]), s.sum(min_count=3), pd.cut(s, [0, 1], labels=False, retbins=True))",
    PANDAS + "t = pd.DataFrame({'k': list('aab'), 'v': [1, None, 3]}); print(t, t.groupby('k').std(), t.describe(), t[t.v > 1])",
]  # fmt: skip

LANGUAGE = [
    """
    def noisy(name, value):
        print(name)
        return value
    noisy("a", np.ones(3))[noisy("k", 0)] += noisy("v", 2) * noisy("w", 3)
    noisy("a", [0])[noisy("k", 0)] = noisy("b", {})[noisy("j", 1)] = noisy("v", 1)
    print(noisy("f", max)(noisy("1", 1), *noisy("2", [2]), key=noisy("3", abs)), 1 < noisy("m", 2) < 3)
    """,
    """
    class Base:
        def size(self): return 1
    class Cell(Base):
        '''Its text.'''
        __count: int = 2 * 3
        def __init__(self): self.__mass = 1.0
        def size(self, scale: "np.ndarray[int]" = 2 + 1) -> list[int]:
            self.__mass *= scale
            return super().size() + self.__mass, sorted(locals()), eval("scale")
    print(Cell().size(), Cell.__doc__, sorted(vars(Cell)), Cell.size.__annotations__, sorted(globals()))
    """,
    """
    import collections, sys
    sys.setrecursionlimit(200_000)
    def depth(n): return n and 1 + depth(n - 1)
    print(depth(100_000), collections.namedtuple("P", "x").__module__)
    sys.setrecursionlimit(1000)
    """,
    """
    def numbers():
        sent = yield 1 + 1
        yield from [sent * 2]
        return 3
    g = numbers()
    match [next(g), g.send(4)]:
        case [-1 + 2j, _] | [2, 9]: print("no")
        case [a, *rest] if (n := a * 2) > 3: print(f"{n:>{a + 3}} {rest!r} {n = }")
    a = np.arange(6).reshape(2, 3)
    a[0], a[1] = a[1].copy(), a[0].copy()
    a[..., None][0] <<= 1
    for a[0, 0] in range(3): del g
    """,
    "a = 2\ndef f(b): return eval('a * b'), eval('c + 1', {'c': b})\nexec('d = f(3)'); print(d)",
    "eval('1 +')",
    "exec('a = 1\\nb = a / 0')",
    "def eval(text): return text\nprint(eval('1 + a'))",
    "a = np.ones(2)\nif 1 and a: pass",
    "a = np.ones(2)\nb = (a\n     .copy()\n     .reshape(3))",
    "a = np.ones(2)\nb = 2 * (a + np.ones(3)) - 1",
    "a = np.ones(2)\na[5] += 1",
    "a = np.ones(2, int)\na[:] /= 2",
    "np.ones(2)[np.array([1, 5])]",
    "a, b, c = np.log(np.zeros(2))",
    "np.sum(*3)",
    "undefined += 1",
    "None(1)",
    "with np.errstate(all='raise'):\n    np.ones(2) / 0",
    "import warnings\ndef old(): warnings.warn('old', stacklevel=2)\nold()\nnp.mean([]) * 0\nprint(np.geterr())",
    "print(" + " + ".join(["np.float64(1)"] * 500) + ")",
]


@pytest.mark.parametrize(
    "body",
    [BORN + each for each in HARMLESS] + INTENDED + list(map(textwrap.dedent, LANGUAGE)),
    ids=lambda body: body.removeprefix(BORN)[:60],
)
def test_it_prints_warns_and_raises_as_python_does_and_is_clean(body):
    expected, actual = plain(body), checked(body)
    assert actual.report.clean, actual.report
    assert actual.behaviour == expected.behaviour


NEWER_LANGUAGE = [
    (12, "type Pair[T] = tuple[T, T]\ndef f[T: int | float](x: T) -> Pair[T]: return x * 2 + 1\nprint(f(a))"),
    (12, """print(f"{f"{a * 2 + 1}":>{3 * len(a)}} {a[0] + 1 = }")"""),
    (
        13,
        "class Box[T = list[int]]:\n    size = [k * 2 + a for k in a]\nprint(Box.size, Box.__type_params__)",
    ),
    (14, "print([(each.expression, each.value) for each in t'{a * 2 + 1} {a[0]:>{2 + 1}}'.interpolations])"),
    (14, "x: Later[1 + 1] = a * 2 + a\nLater = 'abc'\nprint(__annotate__(1))"),
    (
        15,
        "print(list(*row * 2 for row in [a, a]), [*row + 1 for row in [a]], {**{k: a * k} for k in (1, 2)})",
    ),
]


@pytest.mark.parametrize(("minor", "body"), NEWER_LANGUAGE)
def test_the_syntax_of_newer_pythons_keeps_its_meaning(minor, body):
    if sys.version_info < (3, minor):
        pytest.skip(f"it needs Python 3.{minor}")
    expected, actual = (run("a = np.arange(3.0)\n" + body) for run in (plain, checked))
    assert expected.ending is None and actual.report.clean
    assert actual.behaviour == expected.behaviour


def test_an_array_that_has_been_mended_has_no_record_left():
    body = (
        BORN
        + "from pellucid._sites import level\nbefore = level(x)\nx[:2] = 0\nnp.copyto(x, 1)\nafter = level(x)"
    )
    variables = checked(body).variables
    assert (variables["before"], variables["after"]) == (2, 0)
