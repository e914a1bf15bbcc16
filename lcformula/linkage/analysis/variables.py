"""The variables of a formula, each found in one of two files."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, FormulaError
from lcformula.formula.covariates import Covariates, covariate_terms
from lcformula.formula.syntax import quote
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.counts import read_labels

# As the outcome, this says whether a record has a partner in the other file.
LINKED = "linked"
_SIDES = re.compile(r"""((?:[^~"']|"[^"]*"|'[^']*')*)~(.*)""", re.DOTALL)


class VariableLocation(NamedTuple):
    """Where a variable is: the number of its file, and its header."""

    file: int
    header: str


class FormulaVariables:
    """A formula, checked against two files by their numbers.

    Attributes
    ----------
    file, other : int
        The file whose records are the observations, and the one in which they have partners.
    outcome : Place or None
        None if being linked is the outcome.
    """

    def __init__(
        self, formula: str, frames: Mapping[int, pd.DataFrame], schema: Schema, exposure: str | None
    ):
        self._frames, self._schema = frames, schema
        self._places: dict[str, list[VariableLocation]] = {}
        for file, frame in frames.items():
            for header in frame.columns:
                for name in (header, f"{schema.file_names[file]}.{header}"):
                    self._places.setdefault(name, []).append(VariableLocation(file, header))
        if not isinstance(formula, str) or (sides := _SIDES.fullmatch(formula)) is None:
            raise FormulaError('A regression needs an outcome and covariates, as in "y ~ x + z".')
        outcomes, terms = covariate_terms(sides[1], list({**self._places, LINKED: []}))
        if len(outcomes) != 1 or any(outcomes.values()):
            raise FormulaError("The outcome must be one column.", formula, sides.span(1))
        ((self.name,),), self._text = terms, sides[2]
        self.outcome = self._place(self.name) if self.name in self._places else None
        names = covariate_terms(self._text, list(self._places))[0]
        self._covariates = {name: self._place(name) for name in names}
        self.exposure = None
        if exposure is not None:
            (name,) = covariate_terms(quote(exposure), list(self._places))[0]
            self.exposure = self._place(name)
        given = [self.outcome, self.exposure, *self._covariates.values()]
        self.file = next((place.file for place in given if place), min(frames))
        (self.other,) = set(frames) - {self.file}
        self._refuse_bias()

    def _place(self, name: str) -> VariableLocation:
        if len(places := self._places[name]) > 1:
            options = (quote(f"{self._schema.file_names[file]}.{name}") for file, _ in places)
            raise DataError(
                f"The variable {name!r} is in both files. Write {' or '.join(options)}."
            )
        return places[0]

    def _field_of(self, place: VariableLocation) -> str | None:
        """The linking field that reads this column, if any does."""
        for comparison in self._schema.comparisons:
            if place.header in self._schema.inputs(
                place.file, [comparison.name, *comparison.companions]
            ):
                return comparison.name
        return None

    def _refuse_bias(self) -> None:
        title = self._schema.sources[self.file].title
        if self.exposure is not None and self.exposure.file != self.file:
            raise DataError(f"The exposure must be in {title}, as the outcome is.")
        theirs = {
            name: place for name, place in self._covariates.items() if place.file == self.other
        }
        if self.outcome is None:
            for name in theirs:
                raise DataError(
                    f"{name!r} is not in {title}, so only linked records have it. It cannot "
                    "explain which records are linked."
                )
            return
        if (field := self._field_of(self.outcome)) is not None:
            raise DataError(
                f"The outcome {self.name!r} is part of the linking field {field!r}. The links were "
                "chosen by it, which would bias the regression. Link without it."
            )
        for name, place in theirs.items():
            field = self._field_of(place)
            if field is not None and (twins := self._schema.inputs(self.file, [field])):
                raise DataError(
                    f"{name!r} is the linking field {field!r}. False partners agree on it too, so "
                    f"correcting for them would bias its coefficient. Use {twins[0]!r} of {title}."
                )
        if not theirs:
            raise DataError(f"All variables are in {title}, so this regression needs no linkage.")

    def numbers(self, place: VariableLocation, is_binary: bool = False) -> Array:
        """A column with NaN for a blank. One that ``is_binary`` may also say yes and no."""
        frame = self._frames[place.file]
        if is_binary:
            labels = read_labels(frame, place.header, np.ones(len(frame)))
            return np.where(labels.any(axis=1), labels[:, 1], np.nan)
        return Covariates("", (), {place.header: None}).values(frame).iloc[:, 0].to_numpy()

    def of_file(self, file: int, rows: Array | slice = slice(None)) -> pd.DataFrame:
        """The covariates that some rows of a file have, as they were given."""
        frame = self._frames[file].iloc[rows]
        columns = {name: frame[p.header] for name, p in self._covariates.items() if p.file == file}
        return pd.DataFrame(columns, frame.index)

    def covariates(self, *tables: pd.DataFrame) -> Covariates:
        """The terms, with the categories that occur in these tables of different covariates."""
        return Covariates.from_formula(self._text, {name: t[name] for t in tables for name in t})


def restricted(covariates: Covariates, names: Any) -> Covariates:
    """With only the terms that these covariates make."""
    terms = tuple(term for term in covariates.terms if set(term) <= set(names))
    return replace(
        covariates, terms=terms, categories={name: covariates.categories[name] for name in names}
    )
