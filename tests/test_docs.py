"""The README and the manual: their code runs, their links lead somewhere, and `help()` explains all that is public."""

import doctest
import enum
import inspect
import pydoc
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import oracle
import pytest

import jaxord as jo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_runs_without_a_warning_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", tmp_path / "data")
    exec("\n".join(blocks(page, "python")), {})
    plt.close("all")
    printed = capsys.readouterr().out
    for shown in blocks(page, "text"):
        for ours, theirs in zip(printed.splitlines(), shown.splitlines(), strict=True):
            if not re.search(r"\d\.\d{3}", theirs):
                assert ours.split() == theirs.split()
                continue
            # Draws differ between versions of JAX, so a row of a summary need only agree within their error.
            (name, estimate, *_), (same_name, expected, sd, *_) = ours.split(), theirs.split()
            assert name == same_name
            assert abs(float(estimate) - float(expected)) < oracle.Z_LIMIT * float(sd) * np.sqrt(2 / 2000)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def reference_entries():
    """From a dotted name to the object, for everything that the reference shows."""
    text, entries = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), {}
    for name, has_members, members in re.findall(r"^\.\. auto\w+:: (\S+)\n(   :members:(.*))?", text, re.M):
        entries[name] = pydoc.locate(name)
        chosen = re.findall(r"\w+", members) or [key for key in dir(entries[name]) if not key.startswith("_")]
        entries |= {f"{name}.{key}": getattr(entries[name], key) for key in chosen if has_members}
    return entries


def test_the_reference_has_everything_public():
    modules = (jo, jo.core, jo.mle, jo.gibbs, jo.gibbs.steps, jo.nuts, jo.plots, jo.priors, jo.effects)
    public = {f"{m.__name__}.{name}" for m in modules for name in m.__all__ if not inspect.ismodule(getattr(m, name))}
    assert public - reference_entries().keys() == set()


@pytest.mark.parametrize(("name", "entry"), reference_entries().items(), ids=reference_entries())
def test_help_explains_every_argument_field_and_result(name, entry):
    text = inspect.cleandoc(entry.__doc__)
    assert text.split("\n\n")[0].endswith(".")
    if isinstance(entry, property) or "fields are internal" in text or name.endswith(("Error", "Warning")):
        return
    is_enum = inspect.isclass(entry) and issubclass(entry, enum.Enum)
    wanted = entry.__members__.keys() if is_enum else inspect.signature(entry).parameters.keys() - {"self", "unknown"}
    assert wanted - set(re.findall(r"^    (\w+): \S", text, re.M)) == set()
    if not inspect.isclass(entry) and inspect.signature(entry).return_annotation is not None:
        assert "\nReturns:\n" in text


@pytest.mark.parametrize("name", [name for name, entry in reference_entries().items() if ">>>" in entry.__doc__])
def test_an_example_in_help_prints_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(reference_entries()[name].__doc__, {"jo": jo}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
