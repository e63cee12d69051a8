import docx
import maketables
import numpy as np
import pandas as pd
import pytest

import jaxord as jo

WINE = jo.datasets.wine()
WINE["my_temp"] = WINE.temp.map({"cold": "#1", "warm": "<b>5% & $6</b>"})


@pytest.fixture(scope="module")
def fits():
    model = jo.Model("rating ~ my_temp + contact", WINE)
    return [model.fit("mle"), model.fit(), model.fit("mle").robust()]


def test_fits_of_any_method_go_side_by_side(fits):
    table = maketables.ETable(fits, coef_fmt="b:.3f* (se:.3f)").df.droplevel(0)
    # ordinal::clm gives these.
    assert table.loc["contact=yes"].iloc[0] == "1.528*** (0.477)"
    assert table.loc["Log-likelihood"].tolist() == ["-86.492", "-", "-86.492"]
    assert table.loc["Method"].tolist() == ["mle", "gibbs", "mle"]
    row = fits[1].summary().loc["contact[T.yes]"]
    assert table.loc["contact=yes"].iloc[1] == f"{row.estimate:.3f}*** ({row.sd:.3f})"
    assert table.index[2] == "threshold=1|2"


def test_labels_stay_text_in_every_format(fits, tmp_path):
    table = maketables.ETable(fits)
    assert r"my\_temp=\textless{}b\textgreater{}5\% \& \$6\textless{}/b\textgreater{} &" in table.make(type="tex")
    table.save(type="html", file_name=str(tmp_path / "table.html"))
    assert "my_temp=&lt;b&gt;5% &amp; $6&lt;/b&gt;" in (tmp_path / "table.html").read_text(encoding="utf-8")
    table.save(type="docx", file_name=str(tmp_path / "table.docx"))
    cells = docx.Document(tmp_path / "table.docx").tables[0].column_cells(0)
    assert "my_temp=<b>5% & $6</b>" in [cell.text for cell in cells]
    assert "Serving=" in maketables.ETable(fits, labels={"my_temp": "Serving"}).make(type="tex")


def test_a_table_prints_its_estimand_as_a_caption(fits):
    table = fits[0].contrast("my_temp", measure="risk_difference", null=0.1, prob=0.9)
    caption, header, *_ = repr(table.round(2)).splitlines()
    assert caption == (
        "Risk difference above, my_temp: <b>5% & $6</b> vs #1, marginal; averaged over the data's rows; "
        "tested against 0.1; 90% intervals"
    )
    assert header.split() == ["estimate", "sd", "lower", "upper", "p"]
    assert "<b>" not in table._repr_html_()
    # What no longer holds one estimand loses the caption.
    assert repr(table[["estimate"]] * 100).split()[0] == "estimate"
    assert "Risk" not in repr(pd.concat([table, fits[0].contrast("contact")]))


def test_an_integration_error_that_matters_is_a_footnote(fits):
    rough = jo.effects.MonteCarlo(np.random.default_rng(0).normal(size=100))
    table = fits[0].contrast("contact", effects=rough)
    assert repr(table).splitlines()[-1].endswith(f"accurate to {table.error.max():.1g}.")
