"""The rows that a contrast of a factor asks about: each row of the data, with that factor at each of its levels.

A nonparallel cumulative model has probabilities only where its curves are in order, so its draws keep them so there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.frames.design import Design, Matrix
from jaxord.frames.formulas.parsing import variables
from jaxord.frames.validation.limits import check_output

_MOST_HULL_DIMENSIONS = 5
"""Beyond this, a convex hull takes longer to find than it saves."""


def switched_rows(design: Design, varies: NDArray[np.bool_], data: pd.DataFrame) -> Matrix:
    """In the columns that vary over the cutpoints; less those rows whose order the data's own rows imply."""
    names = list(variables(term for term, wanted in zip(design.terms, varies, strict=True) if wanted))
    data = data.drop_duplicates(names)
    own = design.matrix(data)[:, varies]
    corners = own[:0]
    for rows in _with_one_factor_set(design, names, data) if len(names) > 1 else ():
        found = design.unchecked_matrix(rows)[:, varies]
        corners = np.vstack([corners, _corners(found[np.isfinite(found).all(1)])])
        check_output(corners.size, "Make fewer terms nonparallel, or use family='sequential'.")
    if not len(corners):
        return corners
    seen = {row.tobytes() for row in own + 0.0}  # the sum turns -0.0 into 0.0
    corners = _corners(np.vstack([own, corners])) + 0.0
    return np.compress([row.tobytes() not in seen for row in corners], corners, 0)


def _with_one_factor_set(design: Design, names: list[str], data: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A number with just two values, as a treatment coded 0 and 1, is a factor too."""
    for name in names:
        if not design.is_continuous(name) or data[name].nunique() == 2:
            others = data.drop_duplicates([other for other in names if other != name])
            yield from (others.assign(**{name: value}) for value in data[name].unique())


def _corners(points: Matrix) -> Any:
    """Gaps between curves are linear in a row, so they are least at a corner of the rows' convex hull."""
    from scipy.spatial import ConvexHull, QhullError  # slow to import

    points = np.unique(points, axis=0)
    if len(points) < 3:
        return points
    centered = (points - points.mean(0)) / np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), np.inf)
    places, sizes, _ = np.linalg.svd(centered, full_matrices=False)
    places = places[:, sizes > 1e-10 * sizes[0]]
    if places.shape[1] == 1:
        return points[[places.argmin(), places.argmax()]]
    try:
        return points[ConvexHull(places).vertices] if places.shape[1] <= _MOST_HULL_DIMENSIONS else points
    except QhullError:
        return points
