"""What `print` says of a model and of a fit."""

from itertools import compress

from jaxord.core.params import DEFAULT_LOG_SCALE_SD
from jaxord.errors import listing
from jaxord.frames import ModelFrame, Survey
from jaxord.inference.mixed.quadrature import outer_nodes
from jaxord.inference.prior_density import default_scale


def basic_facts(frame: ModelFrame) -> dict[str, str]:
    problem, levels = (
        frame.problem,
        [f"{level:.6g}" if isinstance(level, float) else str(level) for level in frame.levels],
    )
    shown = levels if len(levels) <= 12 else [*levels[:3], "...", *levels[-3:]]
    counted = problem.weighted and frame.survey is None
    data = [f"{frame.units:,} units in " * counted + f"{len(frame.data):,} rows"]
    ranged = (frame.response.upper > frame.response.code).sum()
    data += [f"{ranged:,} of them censored"] * bool(ranged)
    data += [f"{frame.dropped:,} left out"] * bool(frame.dropped)
    data += [f"{len(grouping.cells):,} groups of {grouping.name}" for grouping in frame.groupings]
    return {
        "model": f"{problem.family} {problem.link}"
        + f", {problem.structure} thresholds" * (problem.structure != "flexible"),
        "levels": " < ".join(shown) + f" ({len(levels):,})" * (len(levels) > 12),
        "data": ", ".join(data),
        "design": _design_fact(frame.spec.weights) if isinstance(frame.spec.weights, Survey) else "",
    }


def _design_fact(survey: Survey) -> str:
    parts = {"weights": survey.column, "clusters": survey.cluster, "strata": survey.strata, "fpc": survey.fpc}
    return "a survey with " + ", ".join(f"{part} {column}" for part, column in parts.items() if column is not None)


def model_facts(frame: ModelFrame) -> dict[str, str]:
    width = f"{default_scale(frame.problem.link):.3g}"
    defaults = {
        "coef": f"Normal(0, {width}) per typical SD of the decorrelated predictors" * bool(frame.slope_names),
        "thresholds": "a weak Dirichlet on the levels' shares",
        "scale": f"Normal(0, {DEFAULT_LOG_SCALE_SD:g}) per typical SD of the decorrelated terms" * bool(frame.scales),
        "sd": f"HalfNormal({width}) on standardised random terms" * bool(frame.groupings),
        "corr": "LKJ(2)" * bool(frame.corr_names),
    }
    priors = {name: f"default, {text}" for name, text in defaults.items() if text} | dict(frame.spec.priors)
    return basic_facts(frame) | {
        "parallel": listing(list(compress(frame.design.names, ~frame.varies)), 12),
        "nonparallel": listing(frame.nonparallel_names, 12),
        "patterns": "\n".join(f"{frame.design.names[j]} by {formula.text}" for j, formula in frame.patterns.items()),
        "scale": listing(frame.scales.names if frame.scales else (), 12),
        "random": "\n".join(f"{listing(each.terms)} by {each.name}" for each in frame.groupings),
        "priors": "\n".join(f"{name}: {each}" for name, prior in priors.items() for each in _listed(prior)),
    }


def _listed(prior: object) -> list[object]:
    return prior if isinstance(prior, list) else [prior]


def integration_fact(frame: ModelFrame, nodes: int, loglik_error: float) -> str:
    probes = f"; seeded random probes leave an error of {loglik_error:.2g} in the log-likelihood"
    return _rule(frame, nodes) + probes * bool(loglik_error)


def _rule(frame: ModelFrame, nodes: int) -> str:
    if not frame.groupings or nodes == 1:
        return "Laplace approximation" if frame.groupings else "none"
    method, problem = f"adaptive Gauss-Hermite quadrature with {nodes} nodes", frame.problem
    if len(frame.groupings) == 1:
        return method
    names = [grouping.name for grouping in frame.groupings]
    method += f" for {names[problem.inner[0]]}"
    if len(problem.inner) > 1:
        method += f" and {outer_nodes(problem, nodes)} for {names[problem.inner[1]]}"
    rest = [name for f, name in enumerate(names) if f not in problem.inner]
    return method + f", then Laplace for {' and '.join(rest)}" * bool(rest)
