"""Comparators whose levels the user chooses.

Every comparator's top level is equality after cleaning, and its lowest is "different".
"""

import math
import numbers
from collections.abc import Callable, Sequence

from lcformula import limits
from lcformula.exceptions import DataError, check_choice, check_count
from lcformula.linkage.records.cleaning import CLEANERS
from lcformula.linkage.schema.comparisons import Condition, Level

# The kinds that a user can give. The other two cleaners are only chosen by the package.
KINDS = (*(kind for kind in CLEANERS if kind not in ("number", "initial")), "date", "year")
# The default thresholds are those of the levels "typo" and "similar" of names, and of one and two
# typos in codes.
_DEFAULT_SIMILARITIES = (0.92, 0.8)
_DEFAULT_EDITS = (1, 2)


class Comparator:
    """What a value of ``compare=`` says of its column: the kind, and the levels.

    Attributes
    ----------
    kind : str
        Selects the column's cleaning and its role.
    partial_levels : tuple of Level
        The levels between "different" and "exact", lowest first.
    thresholds : tuple of float
        The limits of those levels, where the user gave them.
    function : callable or None
        A user's function of two values, which returns their level.
    is_list : bool
        Whether each value is a list, written with commas, semicolons or bars.
    age_date : str
        The date on which ages were taken, if no column has it.
    """

    partial_levels: tuple[Level, ...] = ()
    thresholds: tuple[float, ...] = ()
    function: Callable[[str, str], int] | None = None
    is_list: bool = False
    age_date: str = ""

    def __init__(self, kind: str):
        check_choice("kind", kind, KINDS)
        self.kind = kind

    def _set_thresholds(
        self,
        thresholds: Sequence[float],
        *,
        measure: str,
        label: str,
        below: float = math.inf,
        is_similarity: bool = False,
    ) -> None:
        """Check the thresholds of a measure, and make a level of each, named by the label."""
        is_valid = all(
            isinstance(limit, numbers.Real) and 0 < limit < below for limit in thresholds
        )
        if not thresholds or not is_valid:
            raise DataError(f"{type(self).__name__} needs thresholds above 0 and below {below:g}.")
        limits.enforce(len(thresholds) + 2, limits.LEVELS, "Levels of a comparator")
        self.thresholds = tuple(sorted(set(map(float, thresholds)), reverse=not is_similarity))
        self.partial_levels = tuple(
            Level(f"{label} {limit:g}", (Condition(measure, limit),)) for limit in self.thresholds
        )

    def __repr__(self) -> str:
        arguments = [*(f"{value:g}" for value in self.thresholds), f"kind={self.kind!r}"]
        return f"{type(self).__name__}({', '.join(arguments)})"


class Exact(Comparator):
    """Compare a column only by whether its cleaned values are equal.

    The levels are "different" and "exact". A blank on either side is missing, and has no weight.

    Parameters
    ----------
    kind : str, default "category"
        What the column holds, which decides how it is cleaned and who else may share a value:
        "given_name", "middle_name", "surname", "suffix", "sex", "date", "year", "address",
        "postcode", "place", "location", "phone", "email", "identifier", "organisation", "text" or
        "category". The last two ignore only case, accents and extra spaces.

    See Also
    --------
    EditDistance : Also give credit for values that differ by a typo.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> compare = {"first": "given_name", "dob": "date", "zip": lcf.Exact(kind="postcode")}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["zip"].value_counts(sort=False).to_dict()
    {'different': 33, 'exact': 166}
    """

    def __init__(self, *, kind: str = "category"):
        super().__init__(kind)


class JaroWinkler(Comparator):
    """Compare short texts, such as names, by their Jaro-Winkler similarity.

    Equal values have the level "exact". Others take the highest threshold that they reach, as in
    "similarity 0.8", or else are "different". A blank on either side is missing.

    Parameters
    ----------
    *thresholds : float
        The least similarity of each level, above 0 and below 1, in any order. Without any, they
        are 0.92 and 0.8.
    kind : str, default "text"
        What the column holds, which decides how it is cleaned and who else may share a value:
        "given_name", "middle_name", "surname", "suffix", "sex", "date", "year", "address",
        "postcode", "place", "location", "phone", "email", "identifier", "organisation", "text" or
        "category". The last two ignore only case, accents and extra spaces.

    Raises
    ------
    DataError
        If a threshold is out of range, or the kind is not known.

    See Also
    --------
    EditDistance : Count typos, wherever in the value they are.

    Notes
    -----
    The similarity favours values that begin alike. In ``compare=``, the text "similarity:0.9:0.8"
    stands for ``JaroWinkler(0.9, 0.8)``.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> surnames = lcf.JaroWinkler(0.95, 0.85, kind="surname")
    >>> compare = {"first": "given_name", "dob": "date", "last": surnames}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["last"].value_counts(sort=False).to_dict()
    {'different': 8, 'similarity 0.85': 9, 'similarity 0.95': 15, 'exact': 193}
    """

    def __init__(self, *thresholds: float, kind: str = "text"):
        super().__init__(kind)
        self._set_thresholds(
            thresholds or _DEFAULT_SIMILARITIES,
            measure="jaro_winkler",
            label="similarity",
            below=1,
            is_similarity=True,
        )


class EditDistance(Comparator):
    """Compare texts or codes by the number of edits that turn one into the other.

    An edit inserts, deletes or replaces a character, or exchanges two neighbours. Equal values
    have the level "exact". Others take the smallest threshold that they are within, as in
    "edits 2", or else are "different". A blank on either side is missing.

    Parameters
    ----------
    *thresholds : int
        The most edits of each level, 1 or more, in any order. Without any, they are 1 and 2.
    kind : str, default "text"
        What the column holds, which decides how it is cleaned and who else may share a value:
        "given_name", "middle_name", "surname", "suffix", "sex", "date", "year", "address",
        "postcode", "place", "location", "phone", "email", "identifier", "organisation", "text" or
        "category". The last two ignore only case, accents and extra spaces.

    Raises
    ------
    DataError
        If a threshold is out of range, or the kind is not known.

    See Also
    --------
    JaroWinkler : A similarity that allows for the length of the values.

    Notes
    -----
    This is the optimal string alignment distance, in which no character is edited twice. The
    thresholds hold for values of any length. In ``compare=``, the text "edits:1:2" stands for
    ``EditDistance(1, 2)``.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> surnames = lcf.EditDistance(1, 2, kind="surname")
    >>> compare = {"first": "given_name", "dob": "date", "last": surnames}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["last"].value_counts(sort=False).to_dict()
    {'different': 8, 'edits 2': 0, 'edits 1': 24, 'exact': 193}
    """

    def __init__(self, *thresholds: int, kind: str = "text"):
        super().__init__(kind)
        self._set_thresholds(
            thresholds or _DEFAULT_EDITS, measure="edits", label="edits", below=limits.VALUE_LENGTH
        )


class NumericDifference(Comparator):
    """Compare numbers by their absolute difference.

    Equal numbers have the level "exact". Others take the smallest threshold that they are within,
    as in "within 5", or else are "different". A blank on either side is missing.

    Parameters
    ----------
    *thresholds : float
        The greatest difference of each level, above 0, in any order. At least one is needed.

    Raises
    ------
    DataError
        If there is no threshold, or one is not above 0.

    See Also
    --------
    Conditions : Test ratios or signed differences.

    Notes
    -----
    The column may hold numbers as text, in which "NA", "N/A", "NaN", "null" and "." are blanks. Any
    other text stops the linkage with a DataError. In ``compare=``, the text "within:1:5" stands for
    ``NumericDifference(1, 5)``.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> people["height"] = 150 + people["person"] % 40 + people["id"] % 3
    >>> heights = lcf.NumericDifference(1, 5)
    >>> compare = {"first": "given_name", "last": "surname", "height": heights}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["height"].value_counts(sort=False).to_dict()
    {'different': 0, 'within 5': 56, 'within 1': 81, 'exact': 69}
    """

    def __init__(self, *thresholds: float):
        self.kind = "number"
        self._set_thresholds(thresholds, measure="difference", label="within")


class DateDifference(Comparator):
    """Compare dates by the number of days between them.

    Equal dates have the level "exact". Others take the smallest threshold that they are within, as
    in "days 31", or else are "different". A blank on either side is missing.

    Parameters
    ----------
    *thresholds : float
        The most days of each level, above 0, in any order. At least one is needed.

    Raises
    ------
    DataError
        If there is no threshold, or one is not above 0.

    See Also
    --------
    Conditions : Require that one date comes before another.

    Notes
    -----
    This suits dates that are recorded roughly. For birth dates, whose errors are mostly typos, the
    kind "date" compares digits instead. Both read the same spellings, and assume that other people
    share a date only by chance.

    A date that does not exist or lacks its day is "different" from all but its equal. If a file
    writes years with two digits, all dates are put in one century, so that 1999 is far from 2000.

    In ``compare=``, the text "days:1:31" stands for ``DateDifference(1, 31)``.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> compare = {"first": "given_name", "last": "surname", "dob": lcf.DateDifference(31, 366)}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["dob"].value_counts(sort=False).to_dict()
    {'different': 2, 'days 366': 2, 'days 31': 3, 'exact': 209}
    """

    def __init__(self, *thresholds: float):
        super().__init__("date")
        self._set_thresholds(thresholds, measure="days", label="days")


class Distance(Comparator):
    """Compare locations by the great-circle distance between them.

    Equal points have the level "exact". Others take the smallest threshold that they are within, as
    in "km 10", or else are "different". A blank on either side is missing, as is the point 0, 0.

    Parameters
    ----------
    *thresholds : float
        The most kilometres of each level, above 0, in any order. At least one is needed.

    Raises
    ------
    DataError
        If there is no threshold, or one is not above 0.

    Notes
    -----
    A location is a latitude and then a longitude, in decimal degrees, which are rounded to about a
    metre. They may be two columns, named as "lat+lon", or one with values such as "51.5, -0.12".
    The model takes a location for a home, which several people can share.

    The kind "location" has the thresholds 0.1, 1, 5 and 25. In ``compare=``, the text "km:1:10"
    stands for ``Distance(1, 10)``.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000, variations=["coordinates"])
    >>> homes = lcf.Distance(2, 10)
    >>> compare = {"first": "given_name", "dob": "date", "latitude+longitude": homes}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> matches = out.pairs.query("probability > 0.5")
    >>> matches["latitude+longitude"].value_counts(sort=False).to_dict()
    {'different': 30, 'km 10': 4, 'km 2': 15, 'exact': 140}
    """

    def __init__(self, *thresholds: float):
        super().__init__("location")
        self._set_thresholds(thresholds, measure="kilometres", label="km")


class Custom(Comparator):
    """Compare a column by a function that returns the level of two values.

    The function's results are the levels "different" (0), "level 1", "level 2" and so on. Equal
    values have a further level, "exact", and a blank on either side is missing. The function sees
    neither of those.

    Parameters
    ----------
    function : callable
        Takes two cleaned values as strings, in sorted order, and returns a whole number from 0 to
        ``levels - 1``, which is higher for closer values. False and True count as 0 and 1. Any
        other result stops the linkage with a DataError.
    levels : int, default 2
        The number of results that the function can give.
    kind : str, default "text"
        What the column holds, which decides how it is cleaned and who else may share a value:
        "given_name", "middle_name", "surname", "suffix", "sex", "date", "year", "address",
        "postcode", "place", "location", "phone", "email", "identifier", "organisation", "text" or
        "category". The last two ignore only case, accents and extra spaces.

    Raises
    ------
    DataError
        If ``levels`` is not a whole number of 2 or more, or the kind is not known.

    See Also
    --------
    Conditions : Read several columns, and keep left and right apart.

    Notes
    -----
    In ``compare=``, a plain function stands for ``Custom(function)``. It is called from Python for
    each distinct pair of values in a chunk of candidates, which is far slower than the built-in
    comparators. It is not saved, so a saved model needs the same ``compare=`` again.

    Examples
    --------
    These are the levels of the likely matches.

    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> def shared_area(first, second):
    ...     return (first[:1] == second[:1]) + (first[:3] == second[:3])
    >>> areas = lcf.Custom(shared_area, levels=3, kind="postcode")
    >>> compare = {"first": "given_name", "dob": "date", "zip": areas}
    >>> out = lcf.dedupe(people, id="id", compare=compare)
    >>> out.pairs.query("probability > 0.5")["zip"].value_counts(sort=False).to_dict()
    {'different': 28, 'level 1': 2, 'level 2': 3, 'exact': 166}
    """

    def __init__(self, function: Callable[[str, str], int], levels: int = 2, *, kind: str = "text"):
        super().__init__(kind)
        check_count("levels", levels, least=2)
        limits.enforce(levels + 1, limits.LEVELS, "Levels of a comparator")
        self.function = function
        self.partial_levels = tuple(
            Level(f"level {level}", (Condition("function", level),)) for level in range(1, levels)
        )
