"""Whether a term has one effect at every cutpoint, judged by refitting with and without that assumption."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from jaxord.checks.likelihood_ratios import highest_logliks, ratio_test
from jaxord.checks.loo import leave_one_out, standard_error
from jaxord.core.likelihood import effects_by_cut
from jaxord.core.rows import are_whole
from jaxord.errors import FitError, InputError, warn
from jaxord.fitting.estimability import check_posterior
from jaxord.fitting.maximum_likelihood import maximize
from jaxord.fitting.runs import Maximized, Run
from jaxord.fitting.sampling import sample
from jaxord.frames import ModelFrame
from jaxord.frames.formulas.parsing import contains
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.diagnostics import monte_carlo_errors
from jaxord.uncertainty.propagation import Draws, Uncertainty
from jaxord.uncertainty.tables import COLUMNS, as_table

Mask = NDArray[np.bool_]
"""Over the columns of the design."""


@dataclass(frozen=True, eq=False)
class Refits:
    """A fit, and its versions with other nonparallel columns. Each is made once."""

    frame: ModelFrame
    own: Uncertainty
    run: Run
    key: Array
    _done: dict[tuple[str, bytes], Any] = field(default_factory=dict)
    _known_logliks: dict[bytes, float] = field(default_factory=dict)

    def test_parallel(self) -> pd.DataFrame:
        terms = dict(self._terms())
        if terms:
            masks: Any = np.array(list(terms.values()))
            terms["overall"] = (masks[:, 0].all(0), masks[:, 1].any(0))
        rows = {}
        logliks = self._logliks(self.run, terms) if isinstance(self.run, Maximized) else None
        for label, (small, large) in tracked(terms.items()):
            df = int(self._departures[large & ~small].sum())
            if logliks is not None:
                rows[label] = ratio_test(logliks[small.tobytes()], logliks[large.tobytes()], df)._asdict()
            else:
                rows[label] = self._contour(large, large & ~small, df) | self._gain(small, large)
        order = list(dict.fromkeys([*map(str, self.frame.design.terms), "overall"]))
        return pd.DataFrame.from_dict(rows, "index").reindex(order).rename_axis("term")

    def differences(self, prob: float) -> pd.DataFrame:
        tables = []
        for label, (_, large) in tracked(list(self._terms())):
            columns = np.array([str(term) == label for term in self.frame.design.terms])
            names = np.array(self.frame.design.names, object)[columns]
            index = pd.MultiIndex.from_product([names, self.frame.cutpoints], names=["coefficient", "cutpoint"])
            try:
                source, propagated = self._coefficients(large, columns)
            except FitError as error:
                warn(f"With '{label}' nonparallel there is no estimate. {error}")
                both = np.full((2, len(index), len(COLUMNS)), np.nan)
            else:
                parts = (propagated, propagated - propagated.mean(1, keepdims=True))
                both = np.array([source.summarize(part, "identity", prob) for part in parts])
            difference = as_table(both[1], index).rename(
                columns=lambda name: f"difference_{name}".removesuffix("_estimate")
            )
            tables.append(as_table(both[0], index).join(difference))
        return pd.concat(tables)

    @property
    def _departures(self) -> NDArray[np.intp]:
        """How many parameters each column gains when it is not parallel. One that has a pattern is judged by that."""
        counts = np.full(len(self.frame.varies), self.frame.problem.num_free_cuts - 1)
        counts[list(self.frame.patterns)] = [len(formula.design.names) for formula in self.frame.patterns.values()]
        return counts

    def _terms(self) -> Iterator[tuple[str, tuple[Mask, Mask]]]:
        """The nonparallel columns of each term's smaller and larger model.

        A term is freed with those that it contains, and made parallel with those that contain it. Otherwise the
        test would depend on reference levels.
        """
        terms, refusals = self.frame.design.terms, []
        if not terms or not self._departures.all():
            raise InputError(
                "A test of parallel effects needs a predictor, and at least three levels whose thresholds differ."
            )
        for term in dict.fromkeys(terms):
            small = self.frame.varies & ~np.array([contains(other, term) for other in terms])
            large = self.frame.varies | np.array([contains(term, other) for other in terms])
            try:
                self._frame(large)
            except InputError as error:
                refusals.append(f"'{term}' cannot be tested. {error}")
            else:
                yield str(term), (small, large)
        if len(refusals) == len(set(terms)):
            raise InputError(refusals[0])
        for message in refusals:
            warn(message)

    def _once(self, what: str, varies: Mask, compute: Any) -> Any:
        if (what, varies.tobytes()) not in self._done:
            self._done[what, varies.tobytes()] = compute()
        return self._done[what, varies.tobytes()]

    def _frame(self, varies: Mask) -> ModelFrame:
        if (varies == self.frame.varies).all():
            return self.frame
        # A prior on one cutpoint's coefficient has nothing to apply to once the term is parallel.
        slopes = zip(self.frame.slope_names, self.frame.slope_columns, strict=True)
        parallel = set(np.array(self.frame.design.names, object)[~varies])
        gone = {name for name, column in slopes if column in parallel and name != column}
        priors = {name: prior for name, prior in self.frame.spec.priors.items() if name not in gone}
        return self.frame.with_nonparallel(varies, {} if isinstance(self.run, Maximized) else priors)

    def _logliks(self, run: Maximized, terms: dict[str, tuple[Mask, Mask]]) -> dict[bytes, float]:
        """By the bytes of each model's mask."""
        known = self._known_logliks
        known[self.frame.varies.tobytes()] = run.loglik
        wanted: dict[bytes, tuple[str, Mask]] = {}
        for label, pair in terms.items():
            for varies in pair:
                if varies.tobytes() not in known:
                    wanted.setdefault(varies.tobytes(), (label, varies))
        versions = ((label, self._frame(varies).merged[0]) for label, varies in wanted.values())
        known.update(zip(wanted, highest_logliks(self.frame.merged[0], run.nodes, versions, len(wanted)), strict=True))
        return known

    def _fit(self, varies: Mask) -> Any:
        def refit() -> Uncertainty:
            frame = self._frame(varies)
            if isinstance(self.run, Maximized):
                return maximize(frame, {"quadrature": self.run.nodes, "penalized": False})[0]
            chains, draws = self.own.flat.shape[:2]
            check_posterior(frame, quiet=True)
            return sample(frame, "gibbs", self.key, draws, chains, None, {})[0]

        return self.own if (varies == self.frame.varies).all() else self._once("fit", varies, refit)

    def _coefficients(self, varies: Mask, columns: Mask) -> tuple[Uncertainty, Floats]:
        """The refit, and these columns' coefficients propagated through it, as (columns, cutpoints, ...)."""
        source, frame = self._fit(varies), self._frame(varies)
        rows, params = frame.problem.rows, frame.problem.unflatten(source.points)
        parallel, free = np.flatnonzero(~frame.is_free), np.flatnonzero(frame.is_free)
        owners = np.append(free, parallel[list(rows.patterns.sources if rows.patterns else ())])
        by_cut, constant = effects_by_cut(rows, params), params.coef[..., None]
        totals = [by_cut[:, owners == j].sum(1) + constant[:, parallel == j].sum(1) for j in np.flatnonzero(columns)]
        return source, np.moveaxis(np.array(totals), 1, -1)

    def _contour(self, varies: Mask, columns: Mask, df: int) -> dict[str, float]:
        propagated = self._coefficients(varies, columns)[1]
        if 4 * df > propagated.shape[-1]:
            raise InputError(f"Judging {df:,} differences takes at least {4 * df:,} draws. Draw more, or use mle.")
        # The steps from one cutpoint to the next, in any free directions: those do not change a Mahalanobis distance.
        each = zip(np.diff(propagated, axis=1), self._departures[columns], strict=True)
        steps = np.vstack([np.linalg.svd(part, full_matrices=False)[2][:count] for part, count in each]).T
        center = steps.mean(0)
        white, root = np.linalg.qr((steps - center) / len(steps) ** 0.5)
        statistic = float(np.square(np.linalg.solve(root.T, center)).sum())
        beyond = len(steps) * np.square(white).sum(1) >= statistic
        error = monte_carlo_errors(beyond.reshape(*self.own.flat.shape[:2], 1))[0]
        return {"statistic": statistic, "df": df, "p": (beyond.sum() + 1) / (len(steps) + 1), "p_mcse": error}

    def _gain(self, small: Mask, large: Mask) -> dict[str, float]:
        if not are_whole(self.frame.response.weight):
            return {"elpd_diff": np.nan, "diff_se": np.nan}

        def pointwise(varies: Mask) -> Any:
            draws: Draws = self._fit(varies)
            return self._once("loo", varies, lambda: leave_one_out(self._frame(varies), draws, None).pointwise)

        weights, gain = (
            pointwise(small).weight.to_numpy(),
            pointwise(large).elpd.to_numpy() - pointwise(small).elpd.to_numpy(),
        )
        return {"elpd_diff": float(weights @ gain), "diff_se": standard_error(gain, weights)}
