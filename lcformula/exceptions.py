"""The package's errors and warnings, and the helpers that word their messages.

Every error is an :class:`LcformulaError`, and every warning an :class:`LcformulaWarning`.
"""

import difflib
import inspect
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

# An error shows this many characters of a formula on each side of the culprit. That places it,
# and keeps a formula of thousands of characters from filling the screen.
_FORMULA_CONTEXT = 60
# By default a message lists at most this many names, which take a line or two.
_MAX_LISTED = 12
# This finds signs of a person's data in a text: an email address, a number or a date.
_PERSONAL = re.compile(r"@|\d{3}|^\d+$|\d[-/.]\d")
# This matches values that identify nobody: a spreadsheet's error, a word in lower case, a number
# of up to four digits before its point, and anything of up to two characters.
_HARMLESS = re.compile(r"#\S+|[a-z]+|[-+]?\d{0,4}([.,]\d*)?|.{0,2}")


class LcformulaError(ValueError):
    """The base class of the package's errors.

    Each means that something in the input or the request must change, and its message says what.
    Catch this class to handle them all, as when fitting many models in a loop.

    See Also
    --------
    FormulaError, DataError, LimitError : The input cannot be used.
    IdentificationError, EstimationError : The model cannot be estimated.
    DecisionError, ModelFileError : A rule cannot be set, or a saved model cannot be read.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> for formula in ["zip:phone", "zip + tel"]:
    ...     try:
    ...         lcf.lca(formula, table, freq_weights="count").fit()
    ...     except lcf.LcformulaError as error:
    ...         print(formula, type(error).__name__)
    zip:phone FormulaError
    zip + tel IdentificationError
    """


class FormulaError(LcformulaError):
    """A formula is malformed, or does not suit the table.

    It may have a fault of syntax, name a column that the table lacks, or ask for terms that
    cannot go together. Correct the part that the message underlines. Write a name that has spaces
    or punctuation as ``Q("first name")``, and put each conditioned group in parentheses, as in
    ``(a:b | M==1) + (c:d | M==0)``.

    Parameters
    ----------
    message : str
        What is wrong.
    formula : str, default ""
        The formula, which is shown below the message if there is a ``span``.
    span : tuple of int, optional
        The start and end of the part to underline.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> try:
    ...     lcf.lca("zip:tell | M==1", table, freq_weights="count")
    ... except lcf.FormulaError as error:
    ...     print(error)
    There is no field 'tell'. Did you mean 'tel'?
        zip:tell | M==1
            ^^^^
    """

    def __init__(self, message: str, formula: str = "", span: tuple[int, int] | None = None):
        if span is not None:
            start, end = span
            offset = max(start - _FORMULA_CONTEXT, 0)
            # Tabs and line breaks would move the text away from its underline.
            excerpt = re.sub(r"\s", " ", formula[offset : end + _FORMULA_CONTEXT])
            underline = " " * (start - offset) + "^" * max(end - start, 1)
            message += f"\n    {excerpt}\n    {underline}"
        super().__init__(message)


class DataError(LcformulaError):
    """A table, a file or an option cannot be used as given.

    Common causes are a misspelt column, a value that is not a level or a count, a file that
    cannot be read, options that do not go together, and an output that would overwrite an input
    or an edited file. Correct what the message names. It gives a row by its label in the index,
    which for a text file or a workbook is the row number that a spreadsheet shows.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> table.loc[5, "count"] = -1
    >>> lcf.lca("1", table, freq_weights="count")
    Traceback (most recent call last):
    lcformula.exceptions.DataError: Column 'count' has -1 in row 5. It needs finite numbers of 0
    or more.
    """


class IdentificationError(LcformulaError):
    """The model has more parameters than the table can determine.

    It is raised before any fitting. A table of k binary fields has 2**k - 1 free counts, and two
    classes take 2k + 1 parameters even without dependence, so they need three fields. Use fewer
    classes or terms, or add fields. In :func:`lca`, ``labels``, ``groups``, ``fixed`` and
    ``priors`` can also supply what is lacking.

    See Also
    --------
    IdentificationWarning : The parameters are few enough, but still not all determined.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> lcf.lca("zip + tel", table, freq_weights="count")
    Traceback (most recent call last):
    lcformula.exceptions.IdentificationError: The model has 5 parameters, but a table of these 2
    fields can identify at most 3. ...
    """


class EstimationError(LcformulaError):
    """The fitting ran, but gave no estimate that can be used.

    The message says which of these happened.

    * The formula or ``fixed`` treats the classes differently, and at every optimum ``M==1`` is
      the class with less agreement. Move the terms or values to the other class.
    * A linkage found no sound fit. Check what each column holds, or compare more columns.
    * A regression on linked files has no finite estimate. Look for a covariate that separates
      the outcomes.
    * The refits of a bootstrap did not converge. Simplify the model.
    * :func:`three_field_estimate` has no solution in probabilities. Fit with :func:`lca`.

    Examples
    --------
    Here m and u have been mixed up, so that matches would agree less than non-matches.

    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> fixed = {"m(zip)": 0.01, "u(zip)": 0.9, "m(tel)": 0.01, "u(tel)": 0.9}
    >>> lcf.lca("1", table, freq_weights="count", fixed=fixed).fit()
    Traceback (most recent call last):
    lcformula.exceptions.EstimationError: At every optimum found, the class that the formula or
    fixed= calls M==1 is not the one with more agreement. ...
    """


class DecisionError(LcformulaError):
    """No decision rule meets the request.

    Either the targets are out of range or contradict each other, or an error rate is lower than
    the fields allow. In that case the message gives the lowest rate that can be had. Allow that
    much, or compare more fields.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> res = lcf.lca("1", table, freq_weights="count").fit()
    >>> res.decision_rule(false_match=1e-6)
    Traceback (most recent call last):
    lcformula.exceptions.DecisionError: false_match=1e-06 is unattainable: linking only the best
    pattern already gives 0.000142. ...
    """


class ModelFileError(LcformulaError):
    """A saved model cannot be read.

    The file is absent, is not a saved model, has been damaged or edited, or was written by a
    newer release. For the last, upgrade the package. A saved model holds a checksum and cannot be
    changed by hand, so otherwise restore the file, or fit and save the model again.

    Examples
    --------
    >>> from pathlib import Path
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> text = lcf.lca("1", table, freq_weights="count").fit().to_json()
    >>> _ = Path("model.json").write_text(text.replace("zip", "postcode"))
    >>> lcf.read_json("model.json")
    Traceback (most recent call last):
    lcformula.exceptions.ModelFileError: model.json is damaged or was edited: it does not match
    its checksum.
    """


class LimitError(LcformulaError):
    """The input is larger than the package will attempt.

    It is raised before the memory is taken, and its message gives the size and the limit. These
    are the limits most often met.

    * A field has at most 100 levels. Cut scores into a few levels, and leave ids out.
    * Fields that interactions join have at most 65,536 patterns, as 16 binary fields do. Use
      smaller groups, or ``re()``, which can join any number.
    * A formula has at most 2,000 terms, and a model 2,000 parameters.
    * A linkage compares at most a billion pairs, or a trillion on Spark. Block more tightly, or
      raise ``max_pairs``.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> lcf.lca("1", table, freq_weights="count", classes=100)
    Traceback (most recent call last):
    lcformula.exceptions.LimitError: Classes: 100 is past the limit of 50.
    """


class LcformulaWarning(UserWarning):
    """The base class of the package's warnings.

    Each means that a result was returned, but that something about it should be checked. Filter
    on this class to silence them all, or to turn them all into errors. What a fit warns of also
    stays in its ``notes`` and in its summary.

    See Also
    --------
    DataWarning : The input was not used exactly as given.
    ConvergenceWarning, BoundaryWarning, IdentificationWarning : Some estimates are unreliable.
    RivalOptimumWarning, NoSecondClassWarning, SplitOnFieldWarning : The classes are in doubt.

    Examples
    --------
    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> model = lcf.lca("zip:tel | M", table, freq_weights="count")
    >>> with warnings.catch_warnings(action="error", category=lcf.LcformulaWarning):
    ...     model.fit(maxiter=2)
    Traceback (most recent call last):
    lcformula.exceptions.ConvergenceWarning: The fit has not converged after 2 iterations. ...
    """


class DataWarning(LcformulaWarning):
    """Part of the input was set aside, or was read in a way that is worth checking.

    For instance, a field never varies, rows with blanks are left out, a title above a file's
    header is passed over, a placeholder or an unreadable date counts as blank, or a blocking rule
    makes no pairs. If the message describes what you meant, nothing need be done. Otherwise
    correct the data or the option.

    Examples
    --------
    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data.assign(ssn=1)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = lcf.lca("1", table, freq_weights="count")
    >>> caught[0].message
    DataWarning("Constant or always blank, and so given no weight: 'ssn'.")
    """


class ConvergenceWarning(LcformulaWarning):
    """A computation stopped before it was accurate, so its numbers should not be reported.

    * If the fit has not converged, raise ``maxiter`` or simplify the formula.
    * If a random effect's integral leaves the deviance uncertain, do not rely on differences of
      that size between models.
    * If the chains of a posterior have not mixed, raise ``draws`` or give priors.

    Examples
    --------
    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> model = lcf.lca("zip:tel | M", table, freq_weights="count")
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = model.fit(maxiter=2)
    >>> caught[0].message
    ConvergenceWarning('The fit has not converged after 2 iterations. ...')
    >>> res.converged, model.fit().converged
    (False, True)
    """


class IdentificationWarning(LcformulaWarning):
    """Other values of some parameters fit the table equally well.

    The estimates of the parameters that the message names are arbitrary, and have no standard
    errors. Whatever they leave determined keeps its standard error. Use fewer classes or terms,
    or constrain those parameters with ``fixed``, ``equal`` or ``priors``. A linkage gives this
    warning when its fields leave the fit in doubt: compare more fields, and review a sample.

    See Also
    --------
    IdentificationError : There are more parameters than free counts.

    Examples
    --------
    Two fields have one association, which cannot determine two loadings. It can determine one.

    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("cancer_dob").data
    >>> model = lcf.lca("re(first_name, sex) | M==0", table, freq_weights="count")
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = model.fit()
    >>> caught[0].message
    IdentificationWarning("The model is not identified: other values of ... fit as well. ...")
    >>> model.with_formula("re(first_name, sex, equal=True) | M==0").fit().identified
    True
    """


class RivalOptimumWarning(LcformulaWarning):
    """Another optimum fits about as well, and leads to another conclusion.

    A rival's deviance is within 6.63 of the fit's, which is the 1% point of chi-square on one
    degree of freedom, and some probability in it differs by more than 0.1. The table cannot tell
    which is right. The fit's ``modes`` lists the optima, and its default intervals take in every
    rival that their level does not reject. Report those intervals, or settle the matter with
    outside knowledge through ``labels``, ``fixed`` or ``priors``.

    Examples
    --------
    Three tests measure one condition and three another, so the classes could stand for either.

    >>> import warnings
    >>> import lcformula as lcf
    >>> first = lcf.Scenario(0.3, [0.90] * 3, [0.1] * 3).expected(200)
    >>> second = lcf.Scenario(0.3, [0.895] * 3, [0.1] * 3).expected(1)
    >>> table = first.merge(second, how="cross")
    >>> counts = table["count_x"] * table["count_y"]
    >>> model = lcf.lca("1", table.filter(regex="^y"), freq_weights=counts)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = model.fit()
    >>> caught[0].message
    RivalOptimumWarning('Other optima lead to other conclusions, and fit about as well: ...')
    >>> res.modes[["deviance", "prevalence", "rival"]].head(2).round(2)
       deviance  prevalence  rival
    0    165.78         0.3  False
    1    169.55         0.3   True
    """


class BoundaryWarning(LcformulaWarning):
    """A probability is estimated at 0 or 1, or a loading has run to infinity.

    This is common where a class is small or a field is nearly perfect, and is no failure of the
    fit. The coefficients that the message names, which ``on_boundary`` marks, have no standard
    errors. All the others hold. Report the probability with its interval from ``probabilities()``,
    or give it ``priors`` if exactly 0 or 1 is not credible.

    Examples
    --------
    The first of these tests has no false positives.

    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.Scenario(0.3, [0.9, 0.8, 0.8, 0.7], [0, 0.1, 0.1, 0.2]).expected(1000)
    >>> model = lcf.lca("y1 + y2 + y3 + y4", table, freq_weights="count")
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = model.fit()
    >>> caught[0].message
    BoundaryWarning("The estimate lies on a boundary in 'y1 | M==0'. ...")
    >>> res.u.round(2).tolist()
    [0.0, 0.1, 0.1, 0.2]
    """


class NoSecondClassWarning(LcformulaWarning):
    """One class explains the table about as well as two.

    The table may hold no matches or cases, or too few for these fields to show them. The
    estimates should not be interpreted, and no decision rule links anything. In a table of pairs,
    every probability and score is 0. If a second class must be there, add fields or observations,
    or give ``labels``. A linkage gives this warning when no pair is likely to be a match.

    Examples
    --------
    These four fields are independent noise.

    >>> import warnings
    >>> import lcformula as lcf
    >>> noise = lcf.Scenario(0.5, [0.3] * 4, [0.3] * 4).simulate(1000)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = lcf.lca("1", noise).fit()
    >>> caught[0].message
    NoSecondClassWarning('The table shows no second class for sure: ...')
    >>> res.has_second_class
    False
    """


class SplitOnFieldWarning(LcformulaWarning):
    """The classes at the maximum merely repeat one field, and the model fits badly.

    Such classes are not matches and non-matches. The usual causes are blocking that the model was
    not told of, and strong dependence between fields. If another optimum fits reasonably and does
    not split so, ``fit()`` returns that one, and ``fit(mode="maximum")`` the maximum. Give
    ``blocked_on`` if the pairs were blocked, and look at ``dependence()`` for terms to add.

    Examples
    --------
    Every pair in this table agrees on the first name or on the last.

    >>> import warnings
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("inventors_2").data
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     res = lcf.lca("1", table, freq_weights="count").fit()
    >>> print(caught[0].category.__name__, caught[0].message)
    SplitOnFieldWarning The maximum merely splits the rows on 'last_name' and fits badly, ...
    >>> rules = [["first_name"], ["last_name"]]
    >>> blocked = lcf.lca("1", table, freq_weights="count", blocked_on=rules).fit()
    >>> round(res.deviance), round(blocked.deviance), blocked.notes
    (65146, 1615, [])
    """


def warn(message: str, category: type[LcformulaWarning] = DataWarning) -> None:
    """Issue a warning that points at the first caller outside the package."""
    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def silence_warnings() -> Iterator[None]:
    """Silence the package's warnings, for work that is only a step towards a result."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LcformulaWarning)
        yield


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to ``name``, or else lists them all."""
    names = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {quoted_list(names.values())}."


def could_be_personal(texts: Iterable[object]) -> bool:
    """Whether a supposed header could be a person's record, which no message may quote."""
    return any(_PERSONAL.search(str(text)) for text in texts)


def column_advice(name: object, columns: Iterable[object]) -> str:
    """As :func:`suggestion` for a column, but without listing a header that may be a record."""
    columns = list(columns)
    advice = suggestion(name, columns)
    if could_be_personal(columns) and advice.startswith("Choose"):
        return "Does its first row hold the names of the columns?"
    return advice


def quote_if_harmless(value: object) -> str:
    """A value quoted for a message, or "another value" if it could identify a person."""
    return repr(value) if _HARMLESS.fullmatch(str(value).strip()) else "another value"


def quoted_list(names: Iterable[object], most: int = _MAX_LISTED) -> str:
    """Quoted names for a message. Those after the first ``most`` are only counted."""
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
