"""Saving and loading: the same answers afterwards, and nothing run or lost on the way."""

import json
import os
import subprocess
import sys
import warnings
from decimal import Decimal
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import DOZEN

import jaxord as jo

SAVED = Path(__file__).parent.parent / "saved"
LEVELS = ["<low>", "a/b", "größer"]
DATA = DOZEN.assign(y=np.array(LEVELS)[DOZEN.y - 1], secret=[f"patient {i}" for i in range(12)], site=[1, 2, 3] * 4)


@pytest.fixture(scope="module")
def fit():
    priors = {"x": jo.priors.StudentT(3, 0, 1), "thresholds": jo.priors.Dirichlet([1, 2, 1])}
    return jo.Model("y ~ x + g", DATA.set_axis(list("abcdefghijkl")), levels=LEVELS, priors=priors).fit()


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def reloaded(fit, folder, **options):
    fit.save(folder / "again.nc", **options)
    return jo.load(folder / "again.nc")


def assert_same(one, other, *calls):
    assert str(one) == str(other)
    for call in calls:
        pd.testing.assert_frame_equal(call(one), call(other), check_exact=True)


@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_a_loaded_fit_answers_exactly_as_before(fit, path):
    loaded = jo.load(path)
    assert_same(
        fit, loaded, lambda f: f.draws, lambda f: f.predict(), lambda f: f.contrast("g"), lambda f: f.loo().pointwise
    )
    assert (jo.compare({"before": fit, "after": loaded}).elpd_diff == 0).all()
    assert jo.Model.of(loaded).fit().draws.equals(fit.draws)
    assert loaded.idata.sample_stats.equals(fit.idata.sample_stats)
    assert list(map(str, loaded.frame.spec.priors.values())) == list(map(str, fit.frame.spec.priors.values()))


def test_estimates_and_replicates_are_kept(tmp_path):
    data = pd.concat([DOZEN] * 4, ignore_index=True).assign(n=[1, 2] * 24).rename(columns={"x": "dose.mg"})
    data.loc[3, "dose.mg"] = np.nan
    formula = "y ~ poly(dose.mg, 2) + C(g, contr.treatment('b')) + offset(np.log(n) / 2)"
    fit = jo.Model(formula, data, family="sequential", weights="n", missing="drop", nonparallel="poly(dose.mg, 2)").fit(
        "mle"
    )
    loaded = reloaded(fit, tmp_path)
    assert_same(fit, loaded, lambda f: f.cov, lambda f: f.predict(data.head(1)), lambda f: f.profile("threshold[1|2]"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* refits failed")
        resampled = fit.bootstrap(25)
    again = reloaded(resampled, tmp_path)
    assert loaded.contrast("g", intervals=again).equals(fit.contrast("g", intervals=resampled))


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(DOZEN.x % 2, 2),
        pd.Categorical(DOZEN.g, ["z", "b", "a"]),
        [True, False] * 6,
        pd.array([2**62 + 1, 2**62] * 6, "Int64"),
        [Decimal("0.1"), Decimal("0.2")] * 6,
        ["a\0b", "NaN"] * 6,
    ],
    ids=["intervals", "categories", "booleans", "large", "decimals", "odd text"],
)
def test_labels_of_any_kind_come_back(labels, tmp_path):
    index = pd.MultiIndex.from_product([pd.date_range("2020", periods=6, tz="UTC"), ["u", "v"]], names=["day", None])
    data = DOZEN.assign(g=labels, y=[1, 1, 2, 2, 3, 3] * 2).set_axis(index)
    fit = jo.Model("y ~ x + C(g)", data).fit("mle")
    assert_same(fit, reloaded(fit, tmp_path), lambda f: f.predict_proba(), lambda f: f.predict_proba(data))


def test_columns_that_the_model_does_not_use_stay_out_unless_kept(fit, path, tmp_path):
    assert b"patient" not in path.read_bytes()
    assert list(jo.load(path).frame.data) == ["y", "x", "g"]
    with pytest.raises(jo.InputError, match=r"no column 'site'.*save\(keep="):
        jo.load(path).contrast("g", by="site")
    assert_same(fit, reloaded(fit, tmp_path, keep="site"), lambda f: f.contrast("g", by="site"))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_file(fit, path):
    import arviz

    np.testing.assert_array_equal(arviz.from_netcdf(path).posterior["coef"].sel(term="x"), fit.params.coef[..., 0])


def edit(path, **model):
    with h5netcdf.File(path, "r+") as file:
        description = json.loads(file.attrs["jaxord_fit"])
        description["model"] |= model
        file.attrs["jaxord_fit"] = json.dumps(description)


CODE = "__import__('os').mkdir('ran')"


@pytest.mark.parametrize(
    "model",
    [
        {"formula": f"y ~ x + I({CODE})"},
        {"formula": f"y ~ x + {{{CODE}}}"},
        {"formula": f"{CODE} ~ x"},
        {"formula": f"y ~ x + offset({CODE})"},
        {"formula": f"y ~ (I({CODE}) | g)"},
        {"scale": f"I({CODE})"},
        {"formula": "y ~ I(x.to_csv('ran'))"},
        {"formula": "y ~ I(np.save('ran', x))"},
        {"formula": "y ~ I(x.__class__)"},
        {"formula": "y ~ I([x for x in x])"},
        {"formula": "y ~ I(x + 9**9**9**9)"},
        {"formula": """y ~ C(g, levels=['"+open("ran","w").name+"'])"""},
    ],
    ids=str,
)
def test_loading_runs_no_code(model, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    edit(path, **model)
    with pytest.raises(jo.InputError, match="only columns, arithmetic and known transforms"):
        jo.load(path)
    assert os.listdir() == ["fit.nc"]


def test_a_fit_that_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(jo.InputError, match=r"np\.hypot.*Compute that as a column"):
        jo.Model("y ~ np.hypot(x, 1)", DOZEN).fit("mle").save(tmp_path / "fit.nc")
    assert not os.listdir(tmp_path)


def test_a_formula_that_gives_other_columns_is_noticed(path):
    with h5netcdf.File(path, "r+") as file:
        file["data"]["column_2"][0] = 5
    with pytest.raises(jo.InputError, match="no longer gives the columns"):
        jo.load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_file_that_is_cut_off_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(jo.InputError, match="cut off"):
        jo.load(path)


def test_a_changed_bit_in_the_draws_is_refused(fit, path):
    content = bytearray(path.read_bytes())
    content[content.index(fit.params.coef[0, 0, 0].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(jo.InputError, match="damaged"):
        jo.load(path)


def test_a_newer_or_foreign_file_is_refused(path):
    with h5netcdf.File(path, "r+") as file:
        file.attrs["jaxord_format"] = 3
    with pytest.raises(jo.InputError, match="format 3, from a newer jaxord"):
        jo.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(jo.InputError, match="not one written by"):
        jo.load(path)


def test_a_failed_save_leaves_the_old_file_whole_and_private(fit, path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    path.chmod(0o600)
    fit.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, os.listdir(path.parent)) == (before, 0o600, ["fit.nc"])


@pytest.mark.parametrize("method", ["gibbs", "mle"])
def test_files_of_format_1_still_open_whole(method):
    """Never write these files again: they stand for those that users hold."""
    fit, expected = jo.load(SAVED / f"format-1-{method}.nc"), json.loads((SAVED / "format-1.json").read_text())[method]
    assert (fit.method, list(fit.summary().index)) == (method, expected["names"])
    for name, table in {
        "summary": fit.summary(),
        "effects": fit.random_effects(),
        "predictions": fit.predict(effects="fitted")[:10],
    }.items():
        np.testing.assert_allclose(table[["estimate", "sd", "lower", "upper"]], expected[name], rtol=1e-8)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-25", periods=12, tz="Europe/Paris"),
        pd.date_range("2020-03-25", periods=12, tz="UTC", unit="s"),
        pd.date_range("2020-03-25", periods=12, unit="ms"),
        pd.timedelta_range("1 day", periods=12),
        pd.period_range("2020-01", periods=12, freq="M"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_an_index_of_times_keeps_its_type(index, tmp_path):
    loaded = reloaded(jo.Model("y ~ x", DOZEN.set_axis(index)).fit("mle"), tmp_path)
    assert loaded.predict_proba().index.dtype == index.dtype
    assert loaded.predict_proba().index.equals(index)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_up_raises_and_leaves_the_old_file(path):
    script = """
import gc, resource, signal, sys, jaxord as jo
fit = jo.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))
try:
    fit.save(sys.argv[1])
except OSError:
    gc.collect()
    print("raised")
"""
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True).stdout == b"raised\n"
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["fit.nc"])
