"""Sizes past which jaxord refuses at once, before it takes the memory. docs/data.md lists them."""

from jaxord.errors import InputError

MAX_LEVELS = 200_000
MAX_PARAMETERS = 5_000
MAX_DESIGN_CELLS = 500_000_000
MAX_BORDER_CELLS = 50_000_000
MAX_STORED_VALUES = 500_000_000
MAX_RANDOM_TERMS = 20


def check_output(values: int, remedy: str) -> None:
    if values > MAX_STORED_VALUES:
        raise InputError(f"That would store {values:,} values, and the limit is {MAX_STORED_VALUES:,}. {remedy}")


def check_design(width: int, rows: int, widest: str) -> None:
    if width > MAX_PARAMETERS or width * rows > MAX_DESIGN_CELLS:
        raise InputError(
            f"'{widest}' makes the design about {width:,} columns by {rows:,} rows; the limits are "
            f"{MAX_PARAMETERS:,} columns and {MAX_DESIGN_CELLS:,} cells. Is it an id column?"
        )


def check_parameters(count: int, banded: int, cells: int) -> None:
    """`banded` of them are thresholds that need no dense matrix. `cells` are the cuts that all the rows meet."""
    if banded * (count - banded) > MAX_BORDER_CELLS:
        raise InputError(
            f"The model has {banded:,} thresholds and {count - banded:,} coefficients, and the limit on their product "
            f"is {MAX_BORDER_CELLS:,}. Round the response, or use fewer terms."
        )
    if count - banded > MAX_PARAMETERS:
        raise InputError(f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}.")
    if cells > MAX_DESIGN_CELLS:
        raise InputError(
            f"Every row of this model meets every cutpoint, which makes {cells:,} cells; the limit is "
            f"{MAX_DESIGN_CELLS:,}. Merge levels, or use a parallel cumulative model."
        )
