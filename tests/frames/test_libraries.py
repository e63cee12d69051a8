"""The same data in every frame library and dtype, with and without gaps, gives the same model or the same error."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxord as jo

ROWS = 40
WORDS, ARMS = ["none", "mild", "bad"], ["control", "high", "low"]
# For each column: the dtypes that pandas, polars and Arrow could hold it in.
NUMBERS = [pl.Int8, pl.UInt16, pl.Int64, pl.Float32, pl.Float64], [pa.int8(), pa.uint32(), pa.float32(), pa.float64()]
PANDAS_NUMBERS = ["Int8", "UInt16", "Float32", "float16", "float64", object, "int8[pyarrow]", "double[pyarrow]"]
DICTIONARY = pa.dictionary(pa.int8(), pa.string())
DTYPES = {
    "score": (PANDAS_NUMBERS, *NUMBERS),
    "dose": (PANDAS_NUMBERS, *NUMBERS),
    "flag": (["boolean", object, "bool[pyarrow]"], [pl.Boolean], [pa.bool_()]),
    "site": (["Int64", object, "int64[pyarrow]"], [pl.Int64, pl.UInt64], [pa.int64()]),
    "arm": (
        [object, "string", "string[pyarrow]", "category", pd.ArrowDtype(pa.string()), pd.ArrowDtype(DICTIONARY)],
        [pl.String, pl.Categorical, pl.Enum(ARMS)],
        [pa.string(), pa.large_string(), DICTIONARY],
    ),
}
FORMULAS = [
    "grade ~ dose * arm",
    "score ~ I(dose**2) + flag + (1 | site)",
    "grade ~ I(dose * ~flag) + C(site) + offset(dose / 100)",
    "I(score + flag) ~ C(arm, contr.treatment('low')) + ns(dose, 2)",
    "flag ~ grade + dose",
    "arm ~ dose",
]


def plain_data(gaps):
    rng = np.random.default_rng(0)
    columns = {
        "score": rng.integers(1, 4, ROWS),
        "dose": rng.integers(0, 120, ROWS),
        "flag": rng.random(ROWS) < 0.5,
        "site": 2**60 + rng.integers(0, 4, ROWS),
        "arm": np.resize(ARMS, ROWS),
        "grade": rng.choice(WORDS, ROWS),
    }
    return {name: [None if (name, i) in gaps else v for i, v in enumerate(c.tolist())] for name, c in columns.items()}


def as_frame(library, values, choose):
    dtypes = {name: choose(options[library]) for name, options in DTYPES.items()}
    grade = pd.Categorical(values["grade"], WORDS, ordered=True)
    if library == 0:
        backed = pd.arrays.ArrowExtensionArray(pa.array(grade))
        columns = {name: pd.Series(values[name], dtype=dtype) for name, dtype in dtypes.items()}
        return pd.DataFrame(columns | {"grade": choose([grade, backed])})
    if library == 1:
        return pl.DataFrame(values, dtypes | {"grade": pl.Enum(WORDS)}, strict=False)
    return pa.table(
        {name: pa.array(values[name], dtype) for name, dtype in dtypes.items()} | {"grade": pa.array(grade)}
    )


def outcome(formula, data, missing):
    """A fit sees nothing but the problem, and labels it by these names."""
    try:
        model = jo.Model(formula, data, missing=missing)
    except jo.InputError as error:
        return str(error), []
    return model.frame.names, jax.tree.leaves(model.problem)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(FORMULAS),
    st.integers(0, 2),
    st.sets(st.tuples(st.sampled_from([*DTYPES, "grade"]), st.integers(3, 8)), max_size=3),
    st.booleans(),
    st.sampled_from(["error", "drop"]),
    st.data(),
)
def test_every_library_and_dtype_gives_the_same(formula, library, gaps, empty_row, missing, data):
    values = plain_data(gaps | {(name, 20) for name in [*DTYPES, "grade"] if empty_row})
    frame = as_frame(library, values, lambda options: options[data.draw(st.integers(0, len(options) - 1))])
    reference = pd.DataFrame(values, dtype=object).assign(grade=pd.Categorical(values["grade"], WORDS, ordered=True))
    if library == 1 and isinstance(frame.schema["arm"], pl.Enum):
        reference["arm"] = pd.Categorical(values["arm"], ARMS, ordered=True)
    (said, arrays), (expected, expected_arrays) = (outcome(formula, each, missing) for each in (frame, reference))
    assert said == expected
    for got, wanted in zip(arrays, expected_arrays, strict=True):
        np.testing.assert_array_equal(got, wanted)
