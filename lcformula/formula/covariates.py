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
from lcformula.exceptions import DataError, check_choice, listing, shown
from lcformula.files.columns import plain
from lcformula.formula.expansion import Expander, Term
from lcformula.formula.syntax import Node, parse, quote

# The reference level, as patsy writes it: C(site, Treatment("rural")).
_REFERENCE = re.compile(
    r""",\s*(?:Treatment\(\s*(?:reference\s*=)?|reference\s*=\s*(?P<plain>))\s*"""
    r"""(?P<level>"[^"]*"|'[^']*'|[-+.\w]+)\s*(?(plain)|\))"""
)


class _CovariateExpander(Expander):
    def __init__(self, formula: str, columns: Sequence[str]):
        super().__init__(formula, columns)
        self.categorical: dict[str, str | bool] = {}
        self._references = {
            m.start(): m["level"].strip("\"'") for m in _REFERENCE.finditer(formula)
        }

    def call(self, node: Node) -> str:
        if node.text != "C" or [child.kind for child in node.children] != ["name"]:
            raise self.error(
                "The only function here is C(column). A formula is never evaluated: "
                "add a transformed covariate to the table as a column.",
                node,
            )
        name = self.column(node.children[0])
        inside = (
            level for at, level in self._references.items() if node.span[0] < at < node.span[1]
        )
        self.categorical[name] = next(inside, self.categorical.get(name, True))
        return name


def covariate_terms(
    text: str, columns: Sequence[str]
) -> tuple[dict[str, str | bool], tuple[Term, ...]]:
    """The columns used, each with whether C() has it or with its reference level; and the terms."""
    tree, expander = (
        parse(_REFERENCE.sub(lambda m: " " * len(m[0]), text)),
        _CovariateExpander(text, columns),
    )
    summands = tree.children if tree.kind == "sum" else (tree,)
    terms = expander.terms([node for node in summands if (node.kind, node.text) != ("number", "1")])
    return {name: expander.categorical.get(name, False) for term in terms for name in term}, tuple(
        terms
    )


@dataclass(frozen=True)
class Covariates:
    """The terms of a prevalence formula, and the categories of its categorical columns."""

    text: str
    terms: tuple[Term, ...]
    categories: dict[str, list[Any] | None]

    @classmethod
    def from_formula(cls, text: str, data: Any) -> "Covariates":
        forced, terms = covariate_terms(text, list(data))
        return cls(
            text,
            terms,
            {name: _categories(plain(data[name]), is_forced) for name, is_forced in forced.items()},
        )

    @classmethod
    def of_column(cls, column: pd.Series) -> "Covariates":
        """One column, as numbers or as categories."""
        return cls("", (), {str(column.name): _categories(plain(column), False)})

    def values(self, data: pd.DataFrame) -> pd.DataFrame:
        """The covariates of ``data`` as numbers or category codes, NaN where blank."""
        columns = {}
        for name, categories in self.categories.items():
            if name not in data:
                raise DataError(f"The covariate {name!r} is not in the table.")
            given = trimmed(plain(data[name]))
            if categories is None:
                coded = pd.to_numeric(given, errors="coerce").astype(float)
            else:
                codes = {_category_key(value): code for code, value in enumerate(categories)}
                found = {
                    value: codes.get(_category_key(value)) for value in given.dropna().unique()
                }
                coded = given.map(found).astype(float)
            unknown = given.notna() & ~np.isfinite(coded)
            if unknown.any():
                known = "a finite number" if categories is None else f"one of {listing(categories)}"
                raise DataError(
                    f"The covariate {name!r} has {shown(given[unknown].tolist()[0])} in row "
                    f"{data.index[unknown.to_numpy()][0]}, which is not {known}."
                )
            columns[name] = coded.to_numpy()
        return pd.DataFrame(columns, index=data.index)

    def decode(self, values: pd.DataFrame) -> pd.DataFrame:
        """Undo :meth:`values`."""
        decoded = values.copy()
        for name, categories in self.categories.items():
            if categories is not None:
                decoded[name] = pd.Categorical.from_codes(values[name].astype(int), categories)
        return decoded

    def design(self, values: pd.DataFrame) -> pd.DataFrame:
        """patsy's design matrix for rows of :meth:`values`, the intercept first."""
        names = list(self.categories)
        factors, data = {}, {}
        for place, (name, categories) in enumerate(self.categories.items()):
            levels = None if categories is None else tuple(range(len(categories)))
            factors[name] = patsy.LookupFactor(f"x{place}", levels is not None, levels=levels)
            data[f"x{place}"] = values[name].to_numpy(dtype=float if levels is None else int)
        width = sum(
            math.prod([len(self.categories[n] or "1") for n in term]) for term in self.terms
        )
        limits.enforce(width, limits.PARAMETERS, "Columns of the covariates")
        terms = [patsy.INTERCEPT, *(patsy.Term([factors[n] for n in term]) for term in self.terms)]
        rows = pd.DataFrame(data, range(len(values)))
        built = patsy.dmatrix(patsy.ModelDesc([], terms), rows, eval_env=patsy.EvalEnvironment([]))

        def spelled_out(match: re.Match[str]) -> str:
            name = names[int(match[1])]
            categories = self.categories[name]
            level = "" if categories is None else f"[{match[2] or ''}{categories[int(match[3])]}]"
            return quote(name) + level

        stand_in = re.compile(r"x(\d+)(?:\[(T\.)?(\d+)])?")
        labels = [stand_in.sub(spelled_out, label) for label in built.design_info.column_names]
        return pd.DataFrame(np.array(built), columns=labels)


def trimmed(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iufb":
        return column
    trimmed = column.astype(object).map(lambda v: (v.strip() or None) if isinstance(v, str) else v)
    return trimmed.astype(object)


def _category_key(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return (f"{value:.0f}" if whole else str(value)).casefold()


def _categories(column: pd.Series, forced: str | bool) -> list[Any] | None:
    """The categories in patsy's order, or None for a numeric covariate."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        seen = column.cat.remove_unused_categories().cat.categories.tolist()
    else:
        given = trimmed(column).dropna()
        numbers = pd.to_numeric(given, errors="coerce")
        if numbers.notna().all() and column.dtype.kind != "b" and not forced:
            return None
        if 0 < numbers.isna().mean() < 0.5 and not forced:
            raise DataError(
                f"The covariate {column.name!r} mixes numbers with text: it has "
                f"{shown(given[numbers.isna()].iloc[0])} in row {given.index[numbers.isna()][0]}. "
                f"Correct it, or write C({column.name})."
            )
        seen = sorted(given.unique().tolist(), key=lambda v: (isinstance(v, str), v))
    distinct: dict[str, Any] = {}
    for value in seen:
        storable = value if isinstance(value, int | float | str) else str(value)
        distinct.setdefault(_category_key(value), storable)
    if isinstance(forced, str):
        check_choice(f"The reference level of {column.name}", forced.casefold(), distinct)
        distinct = {forced.casefold(): None} | distinct
    return list(distinct.values())
