"""Models of 16 rows, whose posteriors are far from normal, with their prior and data drawn in NumPy and SciPy."""

from typing import NamedTuple

import numpy as np
import oracle
from scipy.special import ndtri

from jaxord import core, priors

ROWS = 16
_rng = np.random.default_rng(0)
# Off centre, so that the way to standard predictors and back is part of every test.
X, Z, W = 1 + _rng.normal(size=(ROWS, 1)), np.arange(ROWS)[:, None] % 2.0, 0.3 + _rng.random((ROWS, 1))
CODES = (np.arange(ROWS) // 4, np.arange(ROWS) % 3)


class Tiny(NamedTuple):
    family: str = "cumulative"
    link: str = "probit"
    factors: int = 0
    second_term: str | None = None
    """A random "slope", or a random "scale"."""
    nonparallel: bool = False
    scale: bool = False
    thresholds: str = "flexible"
    censored: bool = False
    pattern: bool = False
    """Whether the effect of X grows with the square of the cutpoint's number."""
    contrast: bool = False
    """Whether the slope's prior is stated for a contrast, in place of the default."""
    switched: bool = False
    """Whether the curves must be in order at Z = 2 as well."""

    @property
    def centers(self):
        return np.array([-0.7, 0.7] if self.thresholds == "flexible" else [-1.0, 0, 1])

    @property
    def line(self):
        """An orthonormal basis of the thresholds. Patterned ones bend, and the others lie on a line."""
        steps = np.arange(len(self.centers)) ** (1 + (self.thresholds == "patterned"))
        return np.linalg.qr(np.vander(steps, 2, increasing=True))[0]

    @property
    def curve(self):
        return (np.arange(len(self.centers)) / 4) ** 2

    def ranges(self, y):
        """What is seen of the levels `y`. If censored, one row in four cannot tell each of three pairs apart."""
        if not self.censored:
            return y, None
        top, row = len(self.centers), np.arange(ROWS)
        blurred = np.where(row % 4 > 0, np.array([-9, 0, top // 2, top - 1])[row % 4], -9).astype(np.int32)
        return y - (y == blurred + 1), y + (y == blurred)

    def problem(self, y):
        y, highest = self.ranges(y)
        design = np.column_stack([np.ones(ROWS), X]) if self.second_term == "slope" else None
        scale_design = np.ones((ROWS, 1)) if self.second_term == "scale" else None
        groups = [core.Groups(codes, codes.max() + 1, design, None, scale_design) for codes in CODES[: self.factors]]
        stated = {
            "coef": priors.Normal(0, 0.7),
            0: priors.StudentT(4, 0, 0.7),
            "thresholds": priors.Normal(self.centers, 1),
        }
        if self.contrast:
            stated = {
                "thresholds": stated["thresholds"],
                "contrasts": [priors.Contrast([3], [1], priors.StudentT(4, 0, 1.4))],
            }
        stated |= {"scale": priors.Normal(0, 0.5), "sd": priors.HalfNormal(0.8), "corr": priors.LKJ(2)}
        options = {"nonparallel": Z[:, : self.nonparallel], "scale": W[:, : self.scale], "thresholds": self.thresholds}
        options |= {"thresholds": self.line[:, 1]} if self.thresholds == "patterned" else {}
        options |= {"patterns": {0: self.curve}} if self.pattern else {}
        options |= {"ordered_at": [[0.0, 2.0]]} if self.switched else {}
        return core.Problem(
            X,
            y,
            len(self.centers) + 1,
            self.family,
            self.link,
            priors=stated,
            groups=groups,
            highest=highest,
            **options,
        )

    def prior(self, rng, count):
        """Params with a leading axis."""
        cuts, many = len(self.centers), 30 * count
        # A spherical normal restricted to a subspace is its projection onto that.
        projection = self.line @ self.line.T
        thresholds = (self.centers + rng.normal(size=(many, cuts))) @ projection
        nonparallel = 0.7 * rng.normal(size=(many, int(self.nonparallel), cuts)) @ projection
        pattern = 0.7 * rng.normal(size=(many, int(self.pattern)))
        rows = [*zip(X[:, 0], Z[:, 0], strict=True), *[(0, 2)] * self.switched]
        by_row = (thresholds - x * pattern.sum(1)[:, None] * self.curve - z * nonparallel.sum(1) for x, z in rows)
        valid = np.all([(np.diff(cuts) > 0).all(1) for cuts in by_row], 0)
        kept = np.flatnonzero(valid | (self.family != "cumulative"))[:count]
        coef, scale = 0.7 * rng.standard_t(4, (count, 1)), 0.5 * rng.normal(size=(count, int(self.scale)))
        params = core.Params(
            thresholds[kept], coef, nonparallel[kept], scale, pattern=pattern[kept] if self.pattern else None
        )
        if not self.factors:
            return params
        terms = 2 if self.second_term else 1
        sd = 0.8 * np.abs(rng.normal(size=(count, self.factors, terms)))
        corr = 2 * rng.beta(2, 2, (count, int(self.second_term == "slope"))) - 1
        effects = [rng.normal(size=(count, codes.max() + 1, terms)) for codes in CODES[: self.factors]]
        if corr.size:
            effects[0][..., 1] = corr * effects[0][..., 0] + np.sqrt(1 - corr**2) * effects[0][..., 1]
        effects = tuple(part * sd[:, None, f] for f, part in enumerate(effects))
        return params._replace(sd=sd.reshape(count, -1), corr=corr, effects=effects)

    def level_probs(self, params):
        """(levels, count, rows)."""
        eta, log_scale = params.coef @ X.T, params.scale @ W[:, : self.scale].T
        for codes, effects in zip(CODES, params.effects, strict=False):
            eta = eta + effects[:, codes, 0] + (self.second_term == "slope") * effects[:, codes, -1] * X[:, 0]
            log_scale = log_scale + (self.second_term == "scale") * effects[:, codes, -1]
        cuts = params.thresholds.T[..., None] - params.nonparallel.sum(1).T[..., None] * Z[:, 0]
        if self.pattern:
            cuts = cuts - self.curve[:, None, None] * (params.pattern @ X.T)
        return oracle.level_probs((cuts - eta) / np.exp(log_scale), self.family, self.link)

    def data(self, rng, params):
        probs = self.level_probs(params)
        return (probs.cumsum(0)[:-1] < rng.random(probs.shape[1:])).sum(0).astype(np.int32)

    def features(self, params, y):
        """(count, features): every parameter, the first gap, one effect per term, and the log-likelihood."""
        lowest, highest = self.ranges(y)
        probs = oracle.range_probs(self.level_probs(params), lowest, y if highest is None else highest)
        log_likelihood = np.log(probs + 1e-300).sum(1)
        extras = [np.diff(params.thresholds)[:, 0], *(part[:, 0] for part in params.effects), log_likelihood]
        return np.column_stack([params.flatten(), *extras])


class Fine(Tiny):
    """With eight levels, so that some thresholds can lie between knots."""

    centers = np.linspace(-1.8, 1.8, 7)

    def ranges(self, y):
        """If censored, a row in three sees nothing below level 2, and another nothing above level 4."""
        if not self.censored:
            return y, None
        low, high = (np.arange(ROWS) % 3 == 1) & (y <= 2), (np.arange(ROWS) % 3 == 2) & (y >= 4)
        return y - low * y + high * (4 - y), y + low * (2 - y) + high * (7 - y)

    def threshold_prior(self):
        return priors.Normal(self.centers, 0.4)

    def draw_thresholds(self, rng, coef):
        values = self.centers + 0.4 * rng.normal(size=(30 * len(coef), 7))
        return values[(np.diff(values) > 0).all(1)][: len(coef)]

    def problem(self, y):
        stated = {"coef": priors.Normal(0, 0.7), "thresholds": self.threshold_prior(), "scale": priors.Normal(0, 0.5)}
        y, highest = self.ranges(y)
        problem = core.Problem(X, y, 8, link=self.link, priors=stated, scale=W[:, : self.scale], highest=highest)
        return problem.with_rows(typical=np.ones(ROWS))

    def prior(self, rng, count):
        coef, scale = 0.7 * rng.normal(size=(count, 1)), 0.5 * rng.normal(size=(count, int(self.scale)))
        return core.Params(self.draw_thresholds(rng, coef), coef, np.zeros((count, 0, 7)), scale)


class FineDirichlet(Fine):
    """For the probit link, without scale terms."""

    def threshold_prior(self):
        return priors.Dirichlet(1.5)

    def draw_thresholds(self, rng, coef):
        return ndtri(rng.dirichlet(np.full(8, 1.5), len(coef)).cumsum(1)[:, :-1]) + coef * X.mean()
