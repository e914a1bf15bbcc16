"""Read ``fixed=`` and ``equal=``: parameters and probabilities that are not free."""

import math
import numbers
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from lcformula._typing import Array
from lcformula.estimation.odds import SHARE, ClassLevel
from lcformula.estimation.probability_names import NamedProbability, probability_names
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, listing, suggestion

# Probabilities of 0 and 1 are held this far from the edge, so that every logarithm is finite.
_EDGE = 1e-13


@dataclass(frozen=True)
class FixedValues:
    """What is held at a value, and what is held equal.

    Attributes
    ----------
    given, equal
        As the user named them.
    params, levels : dict
        Values by parameter number, and by probability.
    ties : list of pairs
        Two probabilities, or two parameters by number.
    """

    given: dict[str, float] = field(default_factory=dict)
    params: dict[int, float] = field(default_factory=dict)
    levels: dict[ClassLevel, float] = field(default_factory=dict)
    equal: list[list[str]] = field(default_factory=list)
    ties: list[tuple[NamedProbability | int, NamedProbability | int]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.given or self.ties)

    @cached_property
    def log_odds(self) -> Array:
        """The targets of the fixed probabilities, and then of the ties."""
        targets = [logit(min(max(value, _EDGE), 1 - _EDGE)) for value in self.levels.values()]
        return np.array(targets + [0.0] * len(self.ties))

    @cached_property
    def involved(self) -> list[ClassLevel]:
        """The probabilities that are fixed or tied."""
        tied = (
            side.level for tie in self.ties for side in tie if isinstance(side, NamedProbability)
        )
        return list(dict.fromkeys([*self.levels, *tied]))

    def combinations(self, size: int) -> Array:
        """What must meet each target, from the involved log odds and then ``size`` parameters."""
        matrix = np.eye(len(self.involved) + size, len(self.log_odds))
        matrix[:, len(self.levels) :] = 0
        for column, tie in enumerate(self.ties, len(self.levels)):
            for side, sign in zip(tie, (1, -1), strict=True):
                if isinstance(side, NamedProbability):
                    matrix[self.involved.index(side.level), column] += sign * side.sign
                else:
                    matrix[len(self.involved) + side, column] += sign
        return matrix

    def anchored_classes(self, structure: Structure) -> set[int | None]:
        """The classes that cannot be renumbered without changing what is fixed."""
        tied = [side for tie in self.ties for side in tie if not isinstance(side, NamedProbability)]
        held = [structure.parameters[index] for index in [*self.params, *tied]]
        anchored = {parameter.klass for parameter in held} | {
            level.klass for level in self.involved
        }
        if any(parameter.role == "class" for parameter in held):
            anchored.add(0)
        return anchored


def read_fixed(
    given: Mapping[str, float] | None, structure: Structure, codes: Array, equal: Any = None
) -> FixedValues:
    """Resolve names, and refuse values that contradict each other or the observed ``codes``."""
    if not given and not equal:
        return FixedValues()
    if not isinstance(given := given or {}, Mapping):
        raise DataError('fixed= takes a dictionary, such as {"specificity(culture)": 1}.')
    known: dict[str, NamedProbability | int] = {
        name: place for place, name in enumerate(structure.names)
    }
    known |= probability_names(structure)

    def find(name: str, option: str) -> NamedProbability | int:
        if name not in known:
            raise DataError(
                f"{option}= names {name!r}, which is not known. {suggestion(name, known)}"
            )
        return known[name]

    params: dict[int, float] = {}
    levels: dict[ClassLevel, float] = {}
    names: dict[ClassLevel, list[str]] = defaultdict(list)
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise DataError(f"fixed= needs a finite number for {name!r}, not {value!r}.")
        value, named = float(value), find(name, "fixed")
        if not isinstance(named, NamedProbability):
            params[named] = value
            continue
        if named.level.field == SHARE and named.level.group < 0 and not 0 < value < 1:
            raise DataError(f"A fixed prevalence must lie between 0 and 1, not at {value}.")
        if not 0 <= value <= 1:
            raise DataError(f"{name} is a probability, and cannot be fixed at {value}.")
        value = 1 - value if named.is_complement else value
        names[named.level].append(name)
        if abs(levels.setdefault(named.level, value) - value) > 1e-12:
            raise DataError(
                f"The fixed values of {listing(names[named.level])} contradict each other."
            )
    overall = {level: value for level, value in levels.items() if level.group < 0}
    _refuse_impossible(overall, names, structure, codes)
    sets = _sets(equal)
    ties = [(find(first, "equal"), find(name, "equal")) for first, *rest in sets for name in rest]
    if any(
        isinstance(first, NamedProbability) != isinstance(second, NamedProbability)
        for first, second in ties
    ):
        raise DataError("equal= cannot tie a probability to a coefficient.")
    return FixedValues(
        {name: float(value) for name, value in given.items()}, params, levels, sets, ties
    )


def _sets(equal: Any) -> list[list[str]]:
    """From one list of names, or from several."""
    if not equal:
        return []
    sets = [equal] if isinstance(equal, str) or all(isinstance(n, str) for n in equal) else equal
    if not all(isinstance(names, list | tuple) and len(names) > 1 for names in sets):
        raise DataError(
            'equal= takes lists of names, such as ["sensitivity(a)", "sensitivity(b)"].'
        )
    return [list(names) for names in sets]


def _refuse_impossible(
    levels: dict[ClassLevel, float],
    names: dict[ClassLevel, list[str]],
    structure: Structure,
    codes: Array,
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
