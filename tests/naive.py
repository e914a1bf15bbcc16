"""The models' equations written out pattern by pattern, sharing no code with the package.

Everything is looked up by the parameters' public names.
"""

import itertools
import math
import re

import numpy as np
from scipy.stats import norm

# Gauss-Hermite quadrature is not the package's rule, and so checks it independently.
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(150)


def _all_patterns(sizes):
    """Every complete pattern, the last field varying fastest. ``sizes`` has the fields' levels."""
    return list(itertools.product(*map(range, sizes.values())))


def _applies(label, pattern):
    """Whether a log-linear coefficient such as "a:b[T.2]" applies to a pattern."""
    parts = (re.fullmatch(r"(\w+)(?:\[T\.(\d+)])?", part).groups() for part in label.split(":"))
    return all(pattern[name] == int(level or 1) for name, level in parts)


def _probit_probability(params, name, size, level, loading):
    """The probability of one field's level, given the random effect at each node."""
    thresholds = [np.inf, params[f"probit({name})"]]
    for higher_level in range(2, size):
        thresholds.append(thresholds[-1] - math.exp(params[f"log_gap({name}[T.{higher_level}])"]))
    upper, lower = [*thresholds, -np.inf][level : level + 2]
    return norm.cdf(upper + loading * NODES) - norm.cdf(lower + loading * NODES)


def _component_probabilities(params, sizes):
    """Every complete pattern's probability, from one component's parameters."""
    coefficients = {label: value for label, value in params.items() if "(" not in label}
    probit_fields = [name for name in sizes if f"probit({name})" in params]
    common_loading = params.get(f"re({', '.join(probit_fields)})")
    masses = []
    for levels in _all_patterns(sizes):
        pattern = dict(zip(sizes, levels, strict=True))
        linear = sum(value for label, value in coefficients.items() if _applies(label, pattern))
        at_nodes = np.ones_like(NODES)
        for name in probit_fields:
            loading = params.get(f"re({name})", common_loading)
            at_nodes *= _probit_probability(params, name, sizes[name], pattern[name], loading)
        masses.append(math.exp(linear) * (at_nodes @ WEIGHTS))
    return np.array(masses) / sum(masses)


def _class_params(params, klass):
    """One class's parameters by label. A shared coefficient is added to the class's own."""
    class_params = {}
    for name, value in params.items():
        label, _, condition = name.partition(" | ")
        if not name.startswith("logit(") and condition in ("", f"M=={klass}"):
            class_params[label] = class_params.get(label, 0) + value
    return class_params


def class_probabilities(params, sizes, klass):
    """P(pattern | class) for all complete patterns, the last field varying fastest."""
    class_params = _class_params(params, klass)
    main_params = {
        label: value
        for label, value in class_params.items()
        if not label.startswith(("subclass(", "fm("))
    }
    # Each component has its odds against the main one, and its probabilities.
    components = [(1.0, _component_probabilities(main_params, sizes))]
    for label, log_odds in class_params.items():
        if label == "fm()":
            # The mass lies on the first pattern in class 0, and on the last in class 1.
            probabilities = np.zeros(math.prod(sizes.values()))
            probabilities[-klass] = 1
        elif re.fullmatch(r"subclass\([^)]*\)", label):
            subclass_params = {
                name.removeprefix(f"{label}."): value
                for name, value in class_params.items()
                if name.startswith(f"{label}.")
            }
            probabilities = _component_probabilities(main_params | subclass_params, sizes)
        else:
            continue
        components.append((math.exp(log_odds), probabilities))
    total_odds = sum(odds for odds, _ in components)
    return sum(odds * probabilities for odds, probabilities in components) / total_odds


def loglike(params, table, sizes, classes=2, rules=None, covariate=None):
    """The log-likelihood of a table, given that each pair meets one of the blocking ``rules``.

    The table has a column for each field, with NaN for a missing comparison, and ``count``.
    """
    names = list(sizes)
    patterns = np.array(_all_patterns(sizes))
    top_levels = np.array(list(sizes.values())) - 1
    by_class = np.array([class_probabilities(params, sizes, k) for k in range(classes)])
    total = 0.0
    for _, row in table.iterrows():
        logits = [0.0] + [params[f"logit(M=={k})"] for k in range(1, classes)]
        if covariate:
            for k in range(1, classes):
                logits[k] += params[f"logit(M=={k}):{covariate}"] * row[covariate]
        marginal = np.exp(logits) / np.exp(logits).sum() @ by_class
        levels = row[names].to_numpy(dtype=float)
        is_missing = np.isnan(levels)
        probability = marginal[((patterns == levels) | is_missing).all(axis=1)].sum()
        if rules:
            agrees = (patterns == top_levels) & ~is_missing
            meets = [agrees[:, [names.index(name) for name in rule]].all(axis=1) for rule in rules]
            probability /= marginal[np.any(meets, axis=0)].sum()
        total += row["count"] * math.log(probability)
    return total
