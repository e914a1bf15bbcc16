"""Read ``fixed=``: parameters and probabilities that are held at a value."""

import math
import numbers
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.estimation.odds import Level, all_levels
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, listing, suggestion

# Probabilities of 0 and 1 are held this far from the edge, so that every logarithm is finite.
_EDGE = 1e-13


@dataclass(frozen=True)
class Fixed:
    """Values by parameter number, by level, and for the share of M==1."""

    given: dict[str, float] = field(default_factory=dict)
    params: dict[int, float] = field(default_factory=dict)
    levels: dict[Level, float] = field(default_factory=dict)
    prevalence: float | None = None
    weighed_at: Array | None = None
    """Parameters at which to weigh the strata of that share, if not at the current ones."""

    @property
    def log_odds(self) -> Array:
        """The targets of the fixed probabilities: the levels', then the prevalence's."""
        values = [*self.levels.values(), *([] if self.prevalence is None else [self.prevalence])]
        return logit(np.clip(values, _EDGE, 1 - _EDGE))

    def anchored_classes(self, structure: Structure) -> set[int | None]:
        """The classes that cannot be renumbered without changing what is fixed."""
        held = [structure.parameters[index] for index in self.params]
        anchored = {parameter.klass for parameter in held} | {level.klass for level in self.levels}
        if any(parameter.role == "class" for parameter in held):
            anchored.add(0)
        return anchored | (set() if self.prevalence is None else {1})


def read_fixed(given: Mapping[str, float] | None, structure: Structure, codes: Array) -> Fixed:
    """Resolve names, and refuse values that contradict each other or the observed ``codes``."""
    if not given:
        return Fixed()
    if not isinstance(given, Mapping):
        raise DataError('fixed= takes a dictionary, such as {"specificity(culture)": 1}.')
    probabilities = _probability_names(structure)
    prevalence = None
    params: dict[int, float] = {}
    levels: dict[Level, float] = {}
    names: dict[Level, list[str]] = defaultdict(list)
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise DataError(f"fixed= needs a finite number for {name!r}, not {value!r}.")
        value = float(value)
        if name in structure.names:
            params[structure.names.index(name)] = value
        elif name == "prevalence" and structure.classes > 1:
            if not 0 < value < 1:
                raise DataError(f"A fixed prevalence must lie between 0 and 1, not at {value}.")
            prevalence = value
        elif name in probabilities:
            if not 0 <= value <= 1:
                raise DataError(f"{name} is a probability, and cannot be fixed at {value}.")
            level, complement = probabilities[name]
            value = 1 - value if complement else value
            names[level].append(name)
            if abs(levels.setdefault(level, value) - value) > 1e-12:
                raise DataError(
                    f"The fixed values of {listing(names[level])} contradict each other."
                )
        else:
            known = ["prevalence", *probabilities, *structure.names]
            raise DataError(f"fixed= names {name!r}, which is not known. {suggestion(name, known)}")
    _refuse_impossible(levels, names, structure, codes)
    return Fixed({name: float(value) for name, value in given.items()}, params, levels, prevalence)


def _probability_names(structure: Structure) -> dict[str, tuple[Level, bool]]:
    """Each name's level, and whether the name means the level's complement."""
    names = {}
    for level in all_levels(structure):
        own = structure.fields[level.field]
        if structure.classes == 2 and own.ordered and level.level == own.top:
            linkage, medical = ("m", "sensitivity") if level.klass else ("u", "specificity")
            names[f"{linkage}({own.name})"] = level, False
            names[f"{medical}({own.name})"] = level, not level.klass
        names[f"P({own.name}=={own.levels[level.level]} | M=={level.klass})"] = level, False
    return names


def _refuse_impossible(
    levels: dict[Level, float], names: dict[Level, list[str]], structure: Structure, codes: Array
) -> None:
    for j, own in enumerate(structure.fields):
        possible = np.ones((structure.classes, own.size), dtype=bool)
        for klass in range(structure.classes):
            held = {at: value for at, value in levels.items() if at[:2] == (klass, j)}
            total = sum(held.values())
            if total > 1 + 1e-9 or (len(held) == own.size and total < 1 - 1e-9):
                culprits = listing(name for at in held for name in names[at])
                raise DataError(f"The fixed values of {culprits} sum to {total:g}, not to 1.")
            possible[klass] = total < 1 - 1e-12
            possible[klass, [at.level for at in held]] = [value > 0 for value in held.values()]
        for level in np.flatnonzero(~possible.any(axis=0)):
            if level in codes[:, j]:
                culprits = listing(name for at in levels if at.field == j for name in names[at])
                raise DataError(
                    f"The fixed values of {culprits} contradict the table: they rule out "
                    f"{own.name}=={own.levels[level]}, which it holds."
                )
