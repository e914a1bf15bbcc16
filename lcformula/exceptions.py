"""The package's errors and warnings."""

import difflib
import inspect
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class LcformulaError(ValueError):
    """Base of every error that a user's input can cause."""


class FormulaError(LcformulaError):
    """A formula is malformed. The message underlines the culprit."""

    def __init__(self, message: str, formula: str = "", span: tuple[int, int] | None = None):
        if span is not None:
            start, end = span
            left = max(start - 60, 0)
            shown = "".join(" " if c.isspace() else c for c in formula[left : end + 60])
            message += f"\n    {shown}\n    {' ' * (start - left)}{'^' * max(end - start, 1)}"
        super().__init__(message)


class DataError(LcformulaError):
    """A table, a file or an option cannot be used as given."""


class IdentificationError(LcformulaError):
    """The table cannot determine the model's parameters."""


class EstimationError(LcformulaError):
    """No usable optimum was found."""


class DecisionError(LcformulaError):
    """No decision rule meets the request."""


class ModelFileError(LcformulaError):
    """A saved model is damaged, or was written by a newer release."""


class LimitError(LcformulaError):
    """The input is past one of the stated limits."""


class LcformulaWarning(UserWarning):
    """Base of the package's warnings."""


class DataWarning(LcformulaWarning):
    """Part of the input was set aside or read in a way worth checking."""


class ConvergenceWarning(LcformulaWarning):
    """The optimiser stopped before it reached an optimum."""


class IdentificationWarning(LcformulaWarning):
    """Other parameter values fit the table equally well."""


class RivalOptimumWarning(LcformulaWarning):
    """Another optimum fits about as well, and leads to another conclusion."""


class BoundaryWarning(LcformulaWarning):
    """A probability is estimated at 0 or 1."""


class NoSecondClassWarning(LcformulaWarning):
    """One class explains the table as well as two."""


class SplitOnFieldWarning(LcformulaWarning):
    """The classes of the maximum merely repeat one field."""


def warn(message: str, category: type[LcformulaWarning] = DataWarning) -> None:
    """Warn at the first caller outside the package."""
    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the warnings of fits that are only steps on the way."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LcformulaWarning)
        yield


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {str(other).casefold(): other for other in known}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {listing(names.values())}."


def could_be_personal(texts: Iterable[object]) -> bool:
    """Whether supposed names of columns could be a person's record: a number, date or address."""
    return any(re.search(r"@|\d{3}|^\d+$|\d[-/.]\d", str(text)) for text in texts)


def column_advice(name: object, columns: Iterable[object]) -> str:
    """As :func:`suggestion`, but the first row of a file without a header is not shown."""
    columns = list(columns)
    advice = suggestion(name, columns)
    if could_be_personal(columns) and advice.startswith("Choose"):
        return "Does its first row hold the names of the columns?"
    return advice


def shown(value: object) -> str:
    """A stray value for a message, unless it could be a name, a date or a number of someone's."""
    is_harmless = re.fullmatch(r"#\S+|[a-z]+|[-+]?\d{0,4}([.,]\d*)?|.{0,2}", str(value).strip())
    return repr(value) if is_harmless else "another value"


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quoted names for a message, cut short where there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    choices = list(choices)
    if value not in choices:
        raise DataError(f"{option}={value!r} is not known. {suggestion(value, choices)}")


def check_count(option: str, value: object, least: int) -> None:
    """Refuse a value that is not a whole number of ``least`` or more."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise DataError(f"{option} must be a whole number of {least} or more, not {value!r}.")
