"""The README and the manual: their code runs, their links lead somewhere, and the reference is whole."""

import re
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


def test_the_reference_names_everything_public():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    members = {name for kind in (jo.Model, jo.Fit) for name in vars(kind) if not name.startswith("_")}
    public = members.union(jo.__all__, jo.plots.__all__, jo.core.__all__, jo.mle.__all__)
    # These three serve jaxord's own plots and printing.
    assert public - words == {"averaging", "describe", "require_draws"}
