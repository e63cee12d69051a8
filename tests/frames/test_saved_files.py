"""The example data as people and spreadsheets save them, then read by `pd.read_csv`: the clean model, or an error."""

import io

import jax
import numpy as np
import pandas as pd
import pytest

import jaxord as jo

STUDIES = {
    "pneumo": (jo.datasets.pneumo(), "counts(normal, mild, severe) ~ exposure", None),
    "wine": (
        jo.datasets.wine().assign(
            rating=lambda d: np.array(["none", "slight", "some", "much", "intense"])[d.rating - 1]
        ),
        "rating ~ temp + contact + (1 | judge)",
        ["none", "slight", "some", "much", "intense"],
    ),
}


def lines(change):
    return lambda data: "\n".join(change(data.to_csv(index=False).splitlines())) + "\n"


def cells(change, columns=("rating", "temp")):
    """Changes every third cell of these columns."""
    return lambda data: data.assign(
        **{c: data[c].mask(data.index % 3 == 0, change(data[c].str)) for c in columns if c in data}
    ).to_csv(index=False)


def blank(rows):
    return "," * rows[0].count(",")


# How it is saved, how it is read, and for each study what the error says, if there is one.
SAME = (None, None)
FORMS = {
    "with an index": (lambda data: data.to_csv(), {}, SAME),
    "Windows line ends and a byte-order mark": (
        lambda data: "\ufeff" + data.to_csv(index=False, lineterminator="\r\n"),
        {},
        SAME,
    ),
    "everything quoted": (lambda data: data.to_csv(index=False, quoting=1), {}, SAME),
    "semicolons": (lambda data: data.to_csv(index=False, sep=";"), {}, ("separator",) * 2),
    "tabs": (lambda data: data.to_csv(index=False, sep="\t"), {}, ("separator",) * 2),
    "decimal commas, unannounced": (
        lambda data: data.to_csv(index=False, sep=";", decimal=","),
        {"sep": ";"},
        ("'5,8'|'15,0'", None),
    ),
    "decimal commas, all unannounced": (
        lambda data: data.to_csv(index=False, sep=";", decimal=","),
        {},
        ("separator",) * 2,
    ),
    "decimal commas, announced": (
        lambda data: data.to_csv(index=False, sep=";", decimal=","),
        {"sep": ";", "decimal": ","},
        SAME,
    ),
    "decimal commas, quoted": (lambda data: data.to_csv(index=False, decimal=","), {}, ("'5,8'|'15,0'", None)),
    "a separator after each row": (
        lines(lambda rows: [rows[0], *(row + "," for row in rows[1:])]),
        {},
        ("index_col=False",) * 2,
    ),
    "a separator after each line": (lines(lambda rows: [row + "," for row in rows]), {}, SAME),
    "a title": (lines(lambda rows: ["Study 2024", *rows]), {}, ("skiprows",) * 2),
    "a title in a cell": (lines(lambda rows: ["Study 2024" + blank(rows), blank(rows), *rows]), {}, ("skiprows",) * 2),
    "no header": (lines(lambda rows: rows[1:]), {}, ("no column",) * 2),
    "the header twice": (lines(lambda rows: [*rows[:4], rows[0], *rows[4:]]), {}, ("'normal'", "'rating' in row 3")),
    "a note below": (lines(lambda rows: [*rows, blank(rows), "Source: the study"]), {}, ("missing value",) * 2),
    "empty rows": (lines(lambda rows: [*rows[:3], "", blank(rows), *rows[3:], blank(rows), blank(rows)]), {}, SAME),
    "spaces after commas": (lines(lambda rows: [row.replace(",", ", ") for row in rows]), {}, SAME),
    "spaces around everything": (lines(lambda rows: [f" {row.replace(',', ' , ')} " for row in rows]), {}, SAME),
    "a header in capitals": (
        lines(lambda rows: [rows[0].upper(), *rows[1:]]),
        {},
        ("nearest is 'NORMAL'", "nearest is 'RATING'"),
    ),
    "some answers in capitals": (cells(lambda text: text.upper(), ["rating"]), {}, SAME),
    "some labels in capitals": (cells(lambda text: text.title(), ["temp"]), {}, (None, "'Cold', 'cold'")),
    "some labels with a space": (
        cells(lambda text: text.cat([" "] * 72), ["rating", "temp"]),
        {},
        (None, "'cold', 'cold '"),
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("study", STUDIES)
def test_no_form_is_misread(study, form):
    (data, formula, levels), (save, options, errors) = STUDIES[study], FORMS[form]
    frame = pd.read_csv(io.BytesIO(save(data).encode()), **options)
    if message := errors[list(STUDIES).index(study)]:
        with pytest.raises(jo.InputError, match=message):
            jo.Model(formula, frame, levels=levels)
        return
    # A fit sees nothing but these arrays.
    problems = (jo.Model(formula, each, levels=levels).problem for each in (frame, data))
    jax.tree.map(np.testing.assert_array_equal, *problems)


def test_a_row_of_totals_is_not_more_data():
    table = jo.datasets.pneumo().assign(exposure=list("abcdefgh"))
    table.loc[8] = ["Grand Total", *table.iloc[:, 1:].sum()]
    with pytest.raises(jo.InputError, match=r"row 8.*totals"):
        jo.Model("counts(normal, mild, severe) ~ exposure", table)
    with pytest.warns(jo.FitWarning, match=r"row 8.*totals"):
        jo.Model("counts(normal, mild, severe) ~ exposure", table.replace("Grand Total", "i"))


def test_shifted_columns_are_noticed_even_if_the_last_is_unused():
    frame = pd.read_csv(io.StringIO("id,y,x,z\n1,1,2,5,\n2,2,1,6,\n3,1,1,7,\n"))
    with pytest.warns(jo.FitWarning, match="index_col=False"):
        jo.Model("y ~ x", frame)
