"""Whatever an edited file holds, loading it runs no code; and files of every released format open as they were."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import DOZEN

import jaxord as jo
from jaxord.storage.contents import Contents, from_groups, to_groups

SAVED = Path(__file__).parent.parent / "saved"
COLUMNS = ["estimate", "sd", "lower", "upper"]
MARK = "jaxord-loading-ran-this"
_ran = []


def _watch(event, arguments):
    if event in ("open", "import", "os.system", "os.mkdir") and MARK in str(arguments[0]):
        _ran.append(event)
        raise RuntimeError("stopped")


sys.addaudithook(_watch)

PAYLOADS = [
    f"open('{MARK}')",
    f"__import__('os').system('{MARK}')",
    f"np.load('{MARK}')",
    f"x.to_csv('{MARK}')",
    f"x.values.tofile('{MARK}')",
    f"eval('open(\"{MARK}\")')",
    f"(lambda: open('{MARK}'))()",
    f"[open('{MARK}') for _ in [0]]",
    f"f\"{{open('{MARK}')}}\"",
    f"np.lib.npyio.load('{MARK}')",
    f"I.__globals__['__builtins__']['open']('{MARK}')",
    f"x.pipe(np.save, '{MARK}')",
]
WRAPPERS = [
    *("I(@)", "{@}", "C(@)", "offset(@)", "Q(@)", "C(g, @)", "bs(x, df=@)", "counts(@)", "(@)", "(@ | g)", "(1 | @)"),
    *("x + @", "@ + x", "x:@", "`y` + 0 * @ + `y`", "`@`", "'@'", '"@"', "` + @ + `", "'`' + @ + '`'", "x # @", "x\n@"),
    *("x.clip(@)", "np.where(x, @, 0)", "~@", "_quoted_0_ + @", "\\' + @ + \\'"),
]


def wrapped(payload, wrappers):
    for wrapper in wrappers:
        payload = wrapper.replace("@", payload)
    return payload


@pytest.fixture(scope="module")
def stored():
    fit = jo.Model("y ~ x + g", DOZEN.assign(spare=0.0)).fit("mle")
    return to_groups(Contents(fit.frame, fit.uncertainty, fit.run), ["spare"])


def test_an_estimate_is_read_by_its_names_and_not_by_its_order(stored):
    groups, description = stored
    turned = groups | {"estimate": groups["estimate"].isel(parameter=[2, 0, 3, 1])}
    loaded = from_groups(turned, description | {"names": [description["names"][j] for j in (2, 0, 3, 1)]})
    np.testing.assert_array_equal(loaded.uncertainty.points, from_groups(groups, description).uncertainty.points)


def test_the_watch_sees_a_formula_that_runs_code():
    with pytest.raises(jo.InputError, match="stopped"):
        jo.Model(f"y ~ I(x + {PAYLOADS[0]})", DOZEN)
    assert _ran.pop() == "open"


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(
    st.builds(wrapped, st.sampled_from(PAYLOADS), st.lists(st.sampled_from(WRAPPERS), max_size=3)),
    st.sampled_from(["@ ~ x", "y ~ @", "y ~ x + (@ | g)", "scale"]),
    st.sampled_from([None, "as it is", "stripped", "open", "np", "I", "_column_0"]),
    st.booleans(),
)
def test_no_edit_of_a_formula_runs_code(stored, code, place, column, format_1):
    groups, description = stored[0], json.loads(json.dumps(stored[1]))
    description["model"] |= {"scale": code} if place == "scale" else {"formula": place.replace("@", code)}
    description["read_as_format_1"] = format_1
    if column is not None:
        description["table"]["columns"][-1]["name"] = {"as it is": code, "stripped": code.strip("`")}.get(
            column, column
        )
    with contextlib.suppress(jo.InputError, IndexError):  # which `load` reports as damage
        from_groups(groups, description)
    assert not _ran


@pytest.mark.parametrize("case", ["booleans", "levels", "random", "laplace", "bootstrap"])
def test_a_format_1_model_that_is_now_read_otherwise_or_refused_opens_as_it_was(case, tmp_path):
    """The files and the values were written by the released code. Never write them again."""
    expected, first = (
        json.loads((SAVED / "format-1-readings.json").read_text())[case],
        jo.load(SAVED / f"format-1-{case}.nc"),
    )
    first.save(tmp_path / "again.nc")
    for fit in (first, jo.load(tmp_path / "again.nc")):
        assert list(fit.summary().index) == expected["names"]
        np.testing.assert_allclose(fit.summary()[COLUMNS], expected["summary"], rtol=1e-8)
        np.testing.assert_allclose(fit.predict()[COLUMNS][:12], expected["predictions"], rtol=1e-7)


@pytest.mark.parametrize(("case", "effects"), [("survey", "average"), ("thinned", "fitted"), ("penalized", "average")])
def test_files_of_format_2_open_whole(case, effects):
    """The values are those of the fits before they were saved. Never write these files again."""
    fit, expected = jo.load(SAVED / f"format-2-{case}.nc"), json.loads((SAVED / "format-2.json").read_text())[case]
    assert list(fit.summary().index) == expected["names"]
    np.testing.assert_allclose(fit.summary()[COLUMNS], expected["summary"], rtol=1e-8)
    np.testing.assert_allclose(fit.predict(effects=effects)[COLUMNS][:12], expected["predictions"], rtol=1e-7)
