"""Comparators with thresholds of one's own.

Every comparator's top level is equality after cleaning, and its lowest is "different".
"""

import math
import numbers
from collections.abc import Callable, Sequence

from lcformula import limits
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.comparisons import Condition, Level

KINDS = (*(kind for kind in CLEANERS if kind not in ("number", "initial")), "date", "year")


class Comparator:
    """A kind of column, and the levels between "different" and "exact", lowest first.

    Attributes
    ----------
    is_list : bool
        Whether each value is a list, written with commas, semicolons or bars.
    on : str
        The date on which ages were taken, if no column has it.
    """

    partial: tuple[Level, ...] = ()
    thresholds: tuple[float, ...] = ()
    function: Callable[[str, str], int] | None = None
    is_list: bool = False
    on: str = ""

    def __init__(self, kind: str):
        check_choice("kind", kind, KINDS)
        self.kind = kind

    def _add_levels(
        self, measure: str, label: str, thresholds: Sequence[float], largest: float, rising: bool
    ) -> None:
        valid = all(isinstance(value, numbers.Real) and 0 < value < largest for value in thresholds)
        if not thresholds or not valid:
            raise DataError(
                f"{type(self).__name__} needs thresholds above 0 and below {largest:g}."
            )
        limits.enforce(len(thresholds) + 2, limits.LEVELS, "Levels of a comparator")
        self.thresholds = tuple(sorted(set(map(float, thresholds)), reverse=not rising))
        self.partial = tuple(
            Level(f"{label} {limit:g}", (Condition(measure, limit),)) for limit in self.thresholds
        )

    def __repr__(self) -> str:
        arguments = [*(f"{value:g}" for value in self.thresholds), f"kind={self.kind!r}"]
        return f"{type(self).__name__}({', '.join(arguments)})"


class Exact(Comparator):
    """Equal or different.

    Parameters
    ----------
    kind : str, default "category"
        Sets the cleaning, and who else may share a value.

    Examples
    --------
    >>> lcf.Exact(kind="postcode")
    Exact(kind='postcode')
    """

    def __init__(self, *, kind: str = "category"):
        super().__init__(kind)


class JaroWinkler(Comparator):
    """A level for each least Jaro-Winkler similarity.

    Parameters
    ----------
    *thresholds : float, default 0.92 and 0.8
        Similarities between 0 and 1.
    kind : str, default "text"
        Sets the cleaning, and who else may share a value.

    Examples
    --------
    >>> lcf.JaroWinkler(0.92, 0.8, kind="surname")
    JaroWinkler(0.8, 0.92, kind='surname')
    """

    def __init__(self, *thresholds: float, kind: str = "text"):
        super().__init__(kind)
        self._add_levels("jaro_winkler", "similarity", thresholds or (0.92, 0.8), 1, rising=True)


class EditDistance(Comparator):
    """A level for each greatest number of edits. Exchanging two neighbours is one edit.

    Parameters
    ----------
    *thresholds : int, default 1 and 2
        Numbers of edits.
    kind : str, default "text"
        Sets the cleaning, and who else may share a value.

    Examples
    --------
    >>> lcf.EditDistance(1, 3, kind="address")
    EditDistance(3, 1, kind='address')
    """

    def __init__(self, *thresholds: int, kind: str = "text"):
        super().__init__(kind)
        self._add_levels("edits", "edits", thresholds or (1, 2), limits.VALUE_LENGTH, rising=False)


class NumericDifference(Comparator):
    """A level for each greatest absolute difference between numbers.

    Parameters
    ----------
    *thresholds : float
        Differences above 0.

    Examples
    --------
    >>> lcf.NumericDifference(1, 5)
    NumericDifference(5, 1, kind='number')
    """

    def __init__(self, *thresholds: float):
        self.kind = "number"
        self._add_levels("difference", "within", thresholds, math.inf, rising=False)


class DateDifference(Comparator):
    """A level for each greatest number of days between dates.

    Parameters
    ----------
    *thresholds : float
        Numbers of days above 0.

    Examples
    --------
    >>> lcf.DateDifference(1, 31)
    DateDifference(31, 1, kind='date')
    """

    def __init__(self, *thresholds: float):
        super().__init__("date")
        self._add_levels("days", "days", thresholds, math.inf, rising=False)


class Distance(Comparator):
    """A level for each greatest distance between locations.

    Parameters
    ----------
    *thresholds : float
        Kilometres above 0.

    Examples
    --------
    >>> lcf.Distance(0.5, 10)
    Distance(10, 0.5, kind='location')
    """

    def __init__(self, *thresholds: float):
        super().__init__("location")
        self._add_levels("kilometres", "km", thresholds, math.inf, rising=False)


class Custom(Comparator):
    """A function of two cleaned values, the lesser first, that returns their level.

    Parameters
    ----------
    function : callable
        Returns a whole number from 0 (different) to ``levels - 1``. It sees no blanks, and no
        equal values: those take one further level, "exact".
    levels : int, default 2
        The number of levels that the function can return.
    kind : str, default "text"
        Sets the cleaning, and who else may share a value.

    Examples
    --------
    >>> lcf.Custom(lambda a, b: (a[:2] == b[:2]) + (a[:4] == b[:4]), 3, kind="postcode")
    Custom(kind='postcode')
    """

    def __init__(self, function: Callable[[str, str], int], levels: int = 2, *, kind: str = "text"):
        super().__init__(kind)
        check_count("levels", levels, least=2)
        limits.enforce(levels + 1, limits.LEVELS, "Levels of a comparator")
        self.function = function
        self.partial = tuple(
            Level(f"level {level}", (Condition("function", level),)) for level in range(1, levels)
        )
