"""xarray's arithmetic gives birth to NaNs, and its other methods make missing data."""

import pytest
from scripts import checked, line_of

DATA = """import xarray as xr
a = np.arange(1.0, 25).reshape(6, 4); a[:, 0] = a[2, 1] = np.nan  # gap
d = xr.DataArray(a, dims=('t', 'x'), coords={'t': np.arange(6), 'x': [10, 20, 30, 40]}, name='v')
groups = xr.DataArray([0, 0, 1, 1, 2, 2], dims='t', name='g')
"""
#: It has a NaN of its own at [1, 2], and no other outside the gaps.
BORN = DATA + "r = np.sqrt(abs(d - 7) - 0.5)  # cause\n"


@pytest.mark.parametrize(
    ("body", "op", "index"),
    [
        ("b = np.log10(d - 2.5)", "log10", (0, 1)),
        ("b = (d - 7) / (d - 7).T", "divide", (1, 2)),
        ("b = 1 / (d[::-1] - d[1:].sel(t=1, drop=True))", "divide", (4, 1)),
        ("b = (d[1:] - 7) / (d[:3] - 7)", "divide", (0, 2)),
        ("b = (d * 0).groupby(groups) / (d * 0).groupby(groups).mean()", "divide", (0, 1)),
        ("b = np.sqrt(xr.Dataset({'p': d, 'q': d - 2.5}))", "sqrt", (0, 1)),
        ("b = xr.apply_ufunc(np.log, d - 2.5)", "xarray.computation.apply_ufunc.apply_ufunc", (0, 1)),
        ("b = d - 7; b /= d - 7", "divide", (1, 2)),
        ("b = xr.corr(d[3:, 1:] * 0, d[3:, 1:], 't')", "xarray.computation.computation.corr", (0,)),
    ],
)
def test_a_birth_is_blamed_on_its_operation_and_element(body, op, index):
    body = f"{DATA}{body}  # cause\nprint(b)"
    fault = checked(body).report.faults[0]
    assert (fault.line, fault.op.split(".")[-1], fault.index) == (line_of(body), op.split(".")[-1], index)


USES = """print(r); print(r.values); print(r.T * 2); float(r[1, 2]) > 0; print(r.sel(t=[1], x=[30]))
r[1, 2].astype(int); print(r.shift(t=1)[2, 2].item()); print(r.where(r.t < 3)); print(r.to_dataframe())
print((r > 1).sum()); print(r.mean('t', skipna=False)[2]); print(xr.concat([d, r], 'k'))
print(np.asarray(r)[1, 2]); print(r.copy()); print(xr.Dataset({'r': r}).sortby('t', ascending=False))
print(r.rolling(t=2).sum()[2, 2]); r.values.tobytes()"""


@pytest.mark.parametrize("use", USES.replace("\n", "; ").split("; "))
def test_a_born_nan_is_followed_to_its_use(use):
    fault = checked(BORN + use).report.faults[0]
    assert (fault.line, fault.op, fault.index, fault.operands) == (line_of(BORN), "sqrt", (1, 2), (-0.5,))


@pytest.mark.parametrize("use", ["d[:, 1].mean(skipna=False)", "d[:, 1].integrate('t')", "d.astype(int)"])
def test_missing_data_that_is_not_skipped_is_a_fault(use):
    (fault,) = checked(f"{DATA}print({use})").report.faults
    assert fault.op is None and fault.line == line_of(DATA.replace("# gap", "# cause"))


HEALTHY = """d, np.log(d), -d / d.T, d - d.mean('t'), d.std('t'), (-d).shift(t=2), d.mean('t').shift(x=1)
d > 3, d.where(d > 9), d.rolling(t=3).mean(), d.reindex(t=[0, 9]), d.interp(t=[0.5, 7]), d.diff('t')
d.integrate('t'), d.groupby(groups) - d.groupby(groups).mean(), d.weighted(d.t).mean('t')
d.coarsen(t=2).std(), d.idxmax('t'), d.quantile(0.5, 't'), xr.corr(d, d * d, 't'), d.to_dataframe()
d.cumsum('t'), np.mean(d, axis=0), d.pad(t=1), xr.where(d > 5, d, np.nan), xr.full_like(d, np.nan)
xr.DataArray([1, np.nan]), d.polyfit('t', 1), d.median('t'), d.stack(p=['t', 'x']).dropna('p').unstack()
d.to_dataset().mean('t') * 2, d[:2] + d[1:], d.fillna(0).astype(int), r.mean(), r.mean('t'), r.fillna(0)
r[2:], r.sel(t=[0, 2]), r.where(d != 7), r.shift(t=5), r.dropna('t', thresh=3)
np.log10(d - 9).where(d > 9), (r.notnull() & (r > 1)).sum(), r.where(r > 1), r.max('x')
r.where(np.isfinite(r))"""


@pytest.mark.parametrize("shown", HEALTHY.splitlines())
def test_missing_data_and_what_is_masked_or_skipped_is_clean(shown):
    run = checked(f"{BORN}print({shown})")
    assert run.ending is None and run.report.verdict == "clean"


def test_updates_and_stores_keep_a_gap_a_gap():
    run = checked(BORN + "d *= 2; d[3, 3] = np.nan; d.loc[4, 20] = np.nan; d /= 3; print(d, d + 1)")
    assert run.ending is None and run.report.verdict == "clean"


STORES = ["d[0] = r[1].values", "d.loc[{'t': [0, 4]}] = r[1].drop_vars('t')", "d[0, 2] = r.values[1, 2]"]


@pytest.mark.parametrize("store", [*STORES, "d.to_dataset().loc[{'t': 0}] = r[1].drop_vars('t')"])
def test_a_store_carries_the_origin_of_each_element(store):
    assert checked(f"{BORN}{store}\nprint(d[0, :2], d[1:4]); d[0, 2] = np.nan; print(d[0])").report.clean
    assert checked(f"{BORN}{store}\nprint(d[0])").report.faults[0].line == line_of(BORN)


@pytest.mark.parametrize(
    "chosen",
    [
        "xr.where(keep, r, np.nan)",
        "xr.where(~keep, 0, r)",
        "np.where(keep, r, np.nan)",
        "xr.Dataset({'v': r}).where(keep.to_dataset())",
    ],
)
def test_where_does_harm_only_if_it_keeps_the_born_value(chosen):
    assert checked(f"{BORN}keep = d != 7\nprint({chosen})").report.clean
    assert checked(f"{BORN}keep = d != 8\nprint({chosen})").report.faults[0].line == line_of(BORN)


@pytest.mark.parametrize("masked", ["z.where(n > 0)", "xr.where(n > 0, z, np.nan)", "z.shift(x=1)"])
def test_the_first_missing_value_may_come_from_a_mask(masked):
    start = "import xarray as xr\nn = xr.DataArray([1.0, 0], dims='x')\nz = n / n\n"
    assert checked(f"{start}print({masked})").report.verdict == "clean"
