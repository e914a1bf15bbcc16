"""The models' equations written out pattern by pattern, sharing no code with the package.

Everything is looked up by the parameters' public names.
"""

import itertools
import math
import re

import numpy as np
from scipy.stats import norm

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(150)


def _active(label, pattern):
    parts = (re.fullmatch(r"(\w+)(?:\[T\.(\d+)])?", part).groups() for part in label.split(":"))
    return all(pattern[name] == int(level or 1) for name, level in parts)


def _component(own, sizes):
    """Every complete pattern's probability, from one component's parameters."""
    cells = [
        dict(zip(sizes, c, strict=True)) for c in itertools.product(*map(range, sizes.values()))
    ]
    probit = [name for name in sizes if f"probit({name})" in own]
    values = []
    for cell in cells:
        value = math.exp(sum(v for k, v in own.items() if "(" not in k and _active(k, cell)))
        given = np.ones_like(NODES)
        for name in probit:
            loading = own.get(f"re({name})", own.get(f"re({', '.join(probit)})"))
            cuts = [np.inf, own[f"probit({name})"]]
            for level in range(2, sizes[name]):
                cuts.append(cuts[-1] - math.exp(own[f"log_gap({name}[T.{level}])"]))
            upper, lower = [*cuts, -np.inf][cell[name] : cell[name] + 2]
            given = given * (norm.cdf(upper + loading * NODES) - norm.cdf(lower + loading * NODES))
        values.append(value * (given @ WEIGHTS))
    return np.array(values) / sum(values)


def class_probabilities(params, sizes, klass):
    """P(pattern | class) for all complete patterns, the last field varying fastest."""
    own = {}
    for name, value in params.items():
        label, _, condition = name.partition(" | ")
        if not name.startswith("logit(") and condition in ("", f"M=={klass}"):
            own[label] = own.get(label, 0) + value
    main = {k: v for k, v in own.items() if not k.startswith(("subclass(", "fm("))}
    parts = [(1.0, _component(main, sizes))]
    for label, value in own.items():
        if label == "fm()":
            mass = np.zeros(math.prod(sizes.values()))
            mass[-klass] = 1
            parts.append((math.exp(value), mass))
        elif re.fullmatch(r"subclass\([^)]*\)", label):
            theirs = {
                k.removeprefix(f"{label}."): v for k, v in own.items() if k.startswith(f"{label}.")
            }
            parts.append((math.exp(value), _component(main | theirs, sizes)))
    return sum(odds * part for odds, part in parts) / sum(odds for odds, _ in parts)


def loglike(params, table, sizes, classes=2, rules=None, covariate=None):
    """Of a table with NaN for missing comparisons, given that a pair meets one of ``rules``."""
    cells = np.array(list(itertools.product(*map(range, sizes.values()))))
    by_class = np.array([class_probabilities(params, sizes, k) for k in range(classes)])
    total, names = 0.0, list(sizes)
    for _, row in table.iterrows():
        logits = [0.0] + [params[f"logit(M=={k})"] for k in range(1, classes)]
        for k in range(1, classes if covariate else 0):
            logits[k] += params[f"logit(M=={k}):{covariate}"] * row[covariate]
        joint = np.exp(logits) / np.exp(logits).sum() @ by_class
        seen = row[names].to_numpy(dtype=float)
        probability = joint[((cells == seen) | np.isnan(seen)).all(axis=1)].sum()
        if rules:
            agrees = (cells == np.array(list(sizes.values())) - 1) & ~np.isnan(seen)
            met = [agrees[:, [names.index(name) for name in rule]].all(axis=1) for rule in rules]
            probability /= joint[np.any(met, axis=0)].sum()
        total += row["count"] * math.log(probability)
    return total
