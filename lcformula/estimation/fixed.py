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
from lcformula.estimation.odds import ALL_GROUPS, ClassLevel
from lcformula.estimation.probability_names import NamedProbability, look_up, probability_names
from lcformula.estimation.structure import Structure
from lcformula.exceptions import DataError, quoted_list

# Probabilities of 0 and 1 are held this far from the edge, so that every logarithm is finite.
EDGE = 1e-13
# Two probabilities that differ by less than this differ only by rounding, as 1 - 0.9 and 0.1 do.
ROUNDING = 1e-12
# The fixed probabilities of a field may miss a sum of 1 by this much, since thirds and the like
# can only be typed to so many digits.
_SUM_TOLERANCE = 1e-9

# What a name can stand for: a probability, or the index of a parameter.
_Quantity = NamedProbability | int


@dataclass(frozen=True)
class FixedValues:
    """What is held at a value, and what is held equal.

    Fixed probabilities and ties are the constraints, in that order. A fixed parameter needs no
    constraint, because the optimiser simply does not move it.

    Attributes
    ----------
    given : dict
        The fixed values, as the user named them.
    params : dict
        The values of the fixed parameters, by index.
    levels : dict
        The values of the fixed probabilities.
    equal : list of lists
        The names that are held equal, as the user gave them.
    ties : list of pairs
        Two probabilities, or the indices of two parameters, that are held equal.
    """

    given: dict[str, float] = field(default_factory=dict)
    params: dict[int, float] = field(default_factory=dict)
    levels: dict[ClassLevel, float] = field(default_factory=dict)
    equal: list[list[str]] = field(default_factory=list)
    ties: list[tuple[_Quantity, _Quantity]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.given or self.ties)

    @property
    def has_constraints(self) -> bool:
        return bool(self.levels or self.ties)

    @cached_property
    def targets(self) -> Array:
        """The value of each constraint: a fixed probability's log odds, or 0 for a tie."""
        log_odds = [logit(min(max(value, EDGE), 1 - EDGE)) for value in self.levels.values()]
        return np.array(log_odds + [0.0] * len(self.ties))

    @cached_property
    def constrained_levels(self) -> list[ClassLevel]:
        """The probabilities that are fixed, and then the others that are tied."""
        tied = [side.level for side in self._tied if isinstance(side, NamedProbability)]
        return list(dict.fromkeys([*self.levels, *tied]))

    @property
    def _tied(self) -> list[_Quantity]:
        return [side for tie in self.ties for side in tie]

    def coefficients(self, n_params: int) -> tuple[Array, Array]:
        """The matrices A and B of the constraints ``log_odds @ A + params @ B == targets``.

        The log odds are those of ``constrained_levels``.
        """
        n_levels = len(self.constrained_levels)
        matrix = np.zeros((n_levels + n_params, len(self.targets)))
        matrix[: len(self.levels), : len(self.levels)] = np.eye(len(self.levels))
        for column, tie in enumerate(self.ties, len(self.levels)):
            for side, sign in zip(tie, (1, -1), strict=True):
                if isinstance(side, NamedProbability):
                    matrix[self.constrained_levels.index(side.level), column] += sign * side.sign
                else:
                    matrix[n_levels + side, column] += sign
        return matrix[:n_levels], matrix[n_levels:]

    def anchored_classes(self, structure: Structure) -> set[int | None]:
        """The classes that cannot be renumbered without changing what is fixed."""
        tied_params = [side for side in self._tied if not isinstance(side, NamedProbability)]
        parameters = [structure.parameters[index] for index in [*self.params, *tied_params]]
        classes = {parameter.klass for parameter in parameters}
        classes |= {level.klass for level in self.constrained_levels}
        if any(parameter.role == "class" for parameter in parameters):
            # The coefficients of membership are log odds against class 0.
            classes.add(0)
        return classes


def read_fixed(
    given: Mapping[str, float] | None, structure: Structure, codes: Array, equal: Any = None
) -> FixedValues:
    """Resolve names, and refuse values that contradict each other or the observed ``codes``."""
    if not given and not equal:
        return FixedValues()
    given = given or {}
    if not isinstance(given, Mapping):
        raise DataError('fixed= takes a dictionary, such as {"specificity(culture)": 1}.')
    quantities: dict[str, _Quantity] = {name: i for i, name in enumerate(structure.names)}
    quantities |= probability_names(structure)

    params: dict[int, float] = {}
    levels: dict[ClassLevel, float] = {}
    level_names: dict[ClassLevel, list[str]] = defaultdict(list)
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise DataError(f"fixed= needs a finite number for {name!r}, not {value!r}.")
        quantity = look_up(name, quantities, "fixed=")
        if not isinstance(quantity, NamedProbability):
            params[quantity] = float(value)
            continue
        probability = _level_probability(name, quantity, float(value))
        level_names[quantity.level].append(name)
        if abs(levels.setdefault(quantity.level, probability) - probability) > ROUNDING:
            culprits = quoted_list(level_names[quantity.level])
            raise DataError(f"The fixed values of {culprits} contradict each other.")
    _refuse_impossible(levels, level_names, structure, codes)

    equal = _name_lists(equal)
    values = {name: float(value) for name, value in given.items()}
    return FixedValues(values, params, levels, equal, _ties(equal, quantities))


def _level_probability(name: str, quantity: NamedProbability, value: float) -> float:
    """Check the value given for a name, and return the probability of the name's level."""
    if quantity.level.is_overall_share and not 0 < value < 1:
        raise DataError(f"A fixed prevalence must lie between 0 and 1, not at {value}.")
    if not 0 <= value <= 1:
        raise DataError(f"{name} is a probability, and cannot be fixed at {value}.")
    return 1 - value if quantity.is_complement else value


def _name_lists(equal: Any) -> list[list[str]]:
    """``equal=`` as lists of names, whether it is one such list or several."""
    if not equal:
        return []
    is_one_list = isinstance(equal, str) or all(isinstance(name, str) for name in equal)
    name_lists = [equal] if is_one_list else equal
    if not all(isinstance(names, list | tuple) and len(names) > 1 for names in name_lists):
        raise DataError(
            'equal= takes lists of names, such as ["sensitivity(a)", "sensitivity(b)"].'
        )
    return [list(names) for names in name_lists]


def _ties(
    name_lists: list[list[str]], quantities: Mapping[str, _Quantity]
) -> list[tuple[_Quantity, _Quantity]]:
    """Tie the first name of each list to each of the others."""
    ties = [
        (look_up(first, quantities, "equal="), look_up(other, quantities, "equal="))
        for first, *others in name_lists
        for other in others
    ]
    for left, right in ties:
        if isinstance(left, NamedProbability) != isinstance(right, NamedProbability):
            raise DataError("equal= cannot tie a probability to a coefficient.")
    return ties


def _refuse_impossible(
    levels: dict[ClassLevel, float],
    level_names: dict[ClassLevel, list[str]],
    structure: Structure,
    codes: Array,
) -> None:
    """Refuse probabilities of a field that cannot sum to 1, or that rule out an observed level."""
    for j, table_field in enumerate(structure.fields):
        field_keys = [key for key in levels if key.field == j and key.group == ALL_GROUPS]
        is_possible = np.ones((structure.classes, table_field.size), dtype=bool)
        for klass in range(structure.classes):
            keys = [key for key in field_keys if key.klass == klass]
            total = sum(levels[key] for key in keys)
            falls_short = len(keys) == table_field.size and total < 1 - _SUM_TOLERANCE
            if total > 1 + _SUM_TOLERANCE or falls_short:
                culprits = quoted_list(name for key in keys for name in level_names[key])
                raise DataError(f"The fixed values of {culprits} sum to {total:g}, not to 1.")
            # The levels that are not fixed are possible if some probability is left for them.
            is_possible[klass] = total < 1 - ROUNDING
            is_possible[klass, [key.level for key in keys]] = [levels[key] > 0 for key in keys]
        for level in np.flatnonzero(~is_possible.any(axis=0)):
            if level in codes[:, j]:
                culprits = quoted_list(name for key in field_keys for name in level_names[key])
                raise DataError(
                    f"The fixed values of {culprits} contradict the table: they rule out "
                    f"{table_field.name}=={table_field.levels[level]}, which it holds."
                )
