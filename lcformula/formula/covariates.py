"""The formula that regresses class membership on covariates."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from lcformula import limits
from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, quote_if_harmless, quoted_list
from lcformula.files.columns import with_plain_dtype
from lcformula.files.numbers import as_numbers
from lcformula.formula.design import patsy_design
from lcformula.formula.expansion import Expander, Term
from lcformula.formula.syntax import Node, parse, quote

# This matches the argument of C() that names a reference level, in any of these spellings:
# C(site, Treatment("rural")), C(site, Treatment(reference="rural")), C(site, reference="rural").
_REFERENCE = re.compile(
    r""",\s*(?:Treatment\(\s*(?:reference\s*=)?|reference\s*=\s*(?P<bare>))\s*"""
    r"""(?P<level>"[^"]*"|'[^']*'|[-+.\w]+)\s*(?(bare)|\))"""
)
# This matches a stand-in in the name of one of patsy's columns: "x0", "x1[2]" or "x1[T.2]".
_STAND_IN = re.compile(r"x(?P<position>\d+)(?:\[(?P<contrast>T\.)?(?P<code>\d+)])?")
# A column with less than this share of text is taken for numbers with mistakes, not for categories.
_MIN_TEXT_SHARE = 0.5

# A formula declares a column as False if it is bare, as True if it is in C(), and as the name of
# its reference level if C() gives one.
Declaration = str | bool


class _CovariateExpander(Expander):
    """An expander that allows C(), and records which columns it declares categorical."""

    def __init__(self, formula: str, columns: Sequence[str]):
        super().__init__(formula, columns)
        self.declarations: dict[str, Declaration] = {}
        self._references = {
            match.start(): match["level"].strip("\"'") for match in _REFERENCE.finditer(formula)
        }

    def resolve_call(self, node: Node) -> str:
        if node.text != "C" or [child.kind for child in node.children] != ["name"]:
            raise self.error(
                "The only function here is C(column). A formula is never evaluated: "
                "add a transformed covariate to the table as a column. Write a name with "
                'brackets as Q("dose (mg)").',
                node,
            )
        name = self.resolve_name(node.children[0])
        start, end = node.span
        levels = [level for offset, level in self._references.items() if start < offset < end]
        if levels:
            self.declarations[name] = levels[0]
        else:
            self.declarations.setdefault(name, True)
        return name


def covariate_terms(
    text: str, columns: Sequence[str]
) -> tuple[dict[str, Declaration], tuple[Term, ...]]:
    """The columns that a formula of covariates uses, each with its declaration; and its terms."""
    # The parser knows no reference levels. Spaces take their place, so that every span stays true.
    tree = parse(_REFERENCE.sub(lambda match: " " * len(match[0]), text))
    summands = tree.children if tree.kind == "sum" else (tree,)
    expander = _CovariateExpander(text, columns)
    terms = tuple(expander.expand([node for node in summands if not node.is_intercept]))
    names = (name for term in terms for name in term)
    return {name: expander.declarations.get(name, False) for name in names}, terms


@dataclass(frozen=True)
class Covariates:
    """A formula of covariates, with what is needed to code new data as the first data were.

    Attributes
    ----------
    text : str
        The formula as it was written.
    terms : tuple of tuple of str
        Its terms, without the intercept.
    categories : dict
        For each column used, its categories with the reference first, or None if it is numeric.
    """

    text: str
    terms: tuple[Term, ...]
    categories: dict[str, list[Any] | None]

    @classmethod
    def from_formula(cls, text: str, data: Any) -> "Covariates":
        """Read a formula, taking the categories from a DataFrame or a dict of Series."""
        declarations, terms = covariate_terms(text, list(data))
        categories = {
            name: _categories(with_plain_dtype(data[name]), declaration)
            for name, declaration in declarations.items()
        }
        return cls(text, terms, categories)

    @classmethod
    def from_column(cls, column: pd.Series) -> "Covariates":
        """The coding of one column, as numbers or as categories, without any terms."""
        return cls("", (), {str(column.name): _categories(with_plain_dtype(column), False)})

    def encode_values(self, data: pd.DataFrame) -> pd.DataFrame:
        """The covariates of ``data`` as floats: numbers or category codes, and NaN where blank."""
        columns = {}
        for name, categories in self.categories.items():
            if name not in data:
                raise DataError(f"The covariate {name!r} is not in the table.")
            columns[name] = _encode(name, strip_text(with_plain_dtype(data[name])), categories)
        return pd.DataFrame(columns, index=data.index)

    def decode(self, values: pd.DataFrame) -> pd.DataFrame:
        """Undo :meth:`encode_values`."""
        decoded = values.copy()
        for name, categories in self.categories.items():
            if categories is not None:
                decoded[name] = pd.Categorical.from_codes(values[name].astype(int), categories)
        return decoded

    def design(self, values: pd.DataFrame) -> pd.DataFrame:
        """The treatment-coded design for rows of :meth:`encode_values`, intercept first."""
        factors, data, widths = {}, {}, {}
        for position, (name, categories) in enumerate(self.categories.items()):
            stand_in = f"x{position}"
            codes = None if categories is None else tuple(range(len(categories)))
            factors[name] = patsy.LookupFactor(stand_in, codes is not None, levels=codes)
            data[stand_in] = values[name].to_numpy(dtype=float if codes is None else int)
            widths[name] = len(codes) if codes else 1
        max_columns = sum(math.prod(widths[name] for name in term) for term in self.terms)
        limits.enforce(max_columns, limits.PARAMETERS, "Columns of the covariates")
        terms = [[factors[name] for name in term] for term in self.terms]
        design = patsy_design(terms, pd.DataFrame(data, range(len(values))))
        labels = [_STAND_IN.sub(self._label, name) for name in design.design_info.column_names]
        return pd.DataFrame(np.array(design), columns=labels)

    def _label(self, stand_in: re.Match[str]) -> str:
        """A stand-in in the user's words: "site[T.rural]" for "x1[T.2]"."""
        name, categories = list(self.categories.items())[int(stand_in["position"])]
        if categories is None:
            return quote(name)
        return f"{quote(name)}[{stand_in['contrast'] or ''}{categories[int(stand_in['code'])]}]"


def strip_text(column: pd.Series) -> pd.Series:
    """The column with its text stripped of padding, and with empty text as missing."""
    if column.dtype.kind in "iufb":
        return column

    def trim(value: object) -> object:
        return (value.strip() or None) if isinstance(value, str) else value

    return column.astype(object).map(trim).astype(object)


def _encode(name: str, column: pd.Series, categories: list[Any] | None) -> Array:
    """One covariate as floats. A value that is neither blank nor known is an error."""
    if categories is None:
        numbers = as_numbers(column)
    else:
        key_codes = {_category_key(value): code for code, value in enumerate(categories)}
        codes = {value: key_codes.get(_category_key(value)) for value in column.dropna().unique()}
        numbers = column.map(codes).astype(float)
    is_unknown = column.notna() & ~np.isfinite(numbers)
    if is_unknown.any():
        expected = "a finite number" if categories is None else f"one of {quoted_list(categories)}"
        raise DataError(
            f"The variable {name!r} has {quote_if_harmless(column[is_unknown].tolist()[0])} "
            f"in row {column.index[is_unknown.to_numpy()][0]}, which is not {expected}."
        )
    return numbers.to_numpy()


def _category_key(value: object) -> str:
    """The text by which categories are matched, so that 2.0 is "2" and "Rural" is "rural"."""
    is_whole = isinstance(value, float) and value.is_integer()
    return (f"{value:.0f}" if is_whole else str(value)).casefold()


def _categories(column: pd.Series, declaration: Declaration) -> list[Any] | None:
    """A covariate's categories with the reference first, or None if it is numeric."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        distinct = column.cat.remove_unused_categories().cat.categories.tolist()
    else:
        values = strip_text(column).dropna()
        if not declaration and column.dtype.kind != "b" and _is_numeric(values):
            return None
        distinct = sorted(values.unique().tolist(), key=numbers_before_text)
    categories: dict[str, Any] = {}
    for value in distinct:
        # A saved model holds the categories as JSON.
        json_value = value if isinstance(value, int | float | str) else str(value)
        categories.setdefault(_category_key(value), json_value)
    if isinstance(declaration, str):
        reference = declaration.casefold()
        check_choice(f"The reference level of {column.name}", reference, categories)
        categories = {reference: categories.pop(reference), **categories}
    return list(categories.values())


def numbers_before_text(value: Any) -> tuple[bool, Any]:
    """A key that sorts a mixture of numbers and text."""
    return isinstance(value, str), value


def _is_numeric(values: pd.Series) -> bool:
    """Whether all the values are numbers. A little text among numbers is an error."""
    is_text = as_numbers(values).isna()
    if 0 < is_text.mean() < _MIN_TEXT_SHARE:
        raise DataError(
            f"The covariate {values.name!r} mixes numbers with text: it has "
            f"{quote_if_harmless(values[is_text].iloc[0])} in row {values.index[is_text][0]}. "
            f"Correct it, or write C({values.name})."
        )
    return not is_text.any()
