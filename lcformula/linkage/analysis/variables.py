"""The variables of a regression formula, each located in one of two files."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, FormulaError
from lcformula.formula.covariates import Covariates, covariate_terms
from lcformula.formula.syntax import quote
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.counts import read_labels

# As the outcome, this says whether a record has a partner in the other file.
_LINKED = "linked"
# A formula is cut at its first tilde outside quotes.
_OUTCOME_AND_TERMS = re.compile(r"""((?:[^~"']|"[^"]*"|'[^']*')*)~(.*)""", re.DOTALL)


class VariableLocation(NamedTuple):
    """Where a variable is: the number of its file, and its header."""

    file: int
    header: str


class FormulaVariables:
    """A formula, checked against the ``frames`` of two files, which are given by their numbers.

    Attributes
    ----------
    file, partner_file : int
        The file whose records are the observations, and the one in which they have partners.
    outcome_name : str
        The outcome as the formula writes it.
    outcome : VariableLocation or None
        None if being linked is the outcome.
    exposure : VariableLocation or None
    """

    def __init__(
        self, formula: str, frames: Mapping[int, pd.DataFrame], schema: Schema, exposure: str | None
    ):
        self._frames, self._schema = frames, schema
        self._locations: dict[str, list[VariableLocation]] = {}
        for file, frame in frames.items():
            for header in frame.columns:
                for name in (header, f"{schema.file_names[file]}.{header}"):
                    self._locations.setdefault(name, []).append(VariableLocation(file, header))
        names = list(self._locations)

        self.outcome_name, self._terms_text = _split_formula(formula, names)
        self.outcome = self._locate(self.outcome_name) if self.outcome_name in names else None
        covariate_names, _ = covariate_terms(self._terms_text, names)
        self._covariates = {name: self._locate(name) for name in covariate_names}
        self.exposure = None
        if exposure is not None:
            (exposure_name,), _ = covariate_terms(quote(exposure), names)
            self.exposure = self._locate(exposure_name)

        # Where the outcome is being linked, the first other variable tells whose records are meant.
        locations = [self.outcome, self.exposure, *self._covariates.values()]
        self.file = next((location.file for location in locations if location), min(frames))
        (self.partner_file,) = set(frames) - {self.file}
        self._refuse_bias()

    def _locate(self, name: str) -> VariableLocation:
        if len(locations := self._locations[name]) > 1:
            options = (quote(f"{self._schema.file_names[file]}.{name}") for file, _ in locations)
            raise DataError(
                f"The variable {name!r} is in both files. Write {' or '.join(options)}."
            )
        return locations[0]

    def _linking_field(self, location: VariableLocation) -> str | None:
        """The linking field that reads this column, if any does."""
        for comparison in self._schema.comparisons:
            headers = self._schema.input_headers(
                location.file, [comparison.name, *comparison.companion_names]
            )
            if location.header in headers:
                return comparison.name
        return None

    def _refuse_bias(self) -> None:
        """Refuse the formulas whose estimates the correction could not make right."""
        title = self._schema.sources[self.file].title
        if self.exposure is not None and self.exposure.file != self.file:
            raise DataError(f"The exposure must be in {title}, as the outcome is.")
        partner_covariates = [
            name for name, location in self._covariates.items() if location.file != self.file
        ]
        if self.outcome is None:
            if partner_covariates:
                raise DataError(
                    f"{partner_covariates[0]!r} is not in {title}, so only linked records have it. "
                    "It cannot explain which records are linked."
                )
            return
        if (field := self._linking_field(self.outcome)) is not None:
            raise DataError(
                f"The outcome {self.outcome_name!r} is part of the linking field {field!r}. The "
                "links were chosen by it, which would bias the regression. Link without it."
            )
        for name in partner_covariates:
            field = self._linking_field(self._covariates[name])
            if field is not None and (headers := self._schema.input_headers(self.file, [field])):
                raise DataError(
                    f"{name!r} is the linking field {field!r}. False partners agree on it too, so "
                    f"correcting for them would bias its coefficient. Use {headers[0]!r} of "
                    f"{title}."
                )
        if not partner_covariates:
            raise DataError(f"All variables are in {title}, so this regression needs no linkage.")

    def numeric_column(self, location: VariableLocation, is_binary: bool = False) -> Array:
        """A variable as numbers, with NaN for a blank. A binary one may also say yes and no."""
        frame = self._frames[location.file]
        if is_binary:
            labels = read_labels(frame, location.header, np.ones(len(frame)))
            return np.where(labels.any(axis=1), labels[:, 1], np.nan)
        return (
            Covariates("", (), {location.header: None}).encode_values(frame).iloc[:, 0].to_numpy()
        )

    def offset(self) -> Array:
        """For each row of the outcome's file, the log of its exposure, or 0 if there is none."""
        if self.exposure is None:
            return np.zeros(len(self._frames[self.file]))
        exposure = self.numeric_column(self.exposure)
        if (exposure <= 0).any():
            raise DataError(f"The exposure {self.exposure.header!r} must be above 0.")
        return np.log(exposure)

    def covariate_table(self, file: int, rows: Array | slice = slice(None)) -> pd.DataFrame:
        """The covariates that one file has, for some of its rows and as they were given."""
        frame = self._frames[file].iloc[rows]
        columns = {
            name: frame[location.header]
            for name, location in self._covariates.items()
            if location.file == file
        }
        return pd.DataFrame(columns, frame.index)

    def covariates(self, *tables: pd.DataFrame) -> Covariates:
        """The formula's terms, with the categories that occur in these covariate tables."""
        columns = {name: table[name] for table in tables for name in table}
        return Covariates.from_formula(self._terms_text, columns)


def _split_formula(formula: str, names: list[str]) -> tuple[str, str]:
    """The outcome, which is one of the ``names`` or "linked", and the text after the tilde."""
    if not isinstance(formula, str) or (sides := _OUTCOME_AND_TERMS.fullmatch(formula)) is None:
        raise FormulaError('A regression needs an outcome and covariates, as in "y ~ x + z".')
    is_categorical, terms = covariate_terms(sides[1], list(dict.fromkeys([*names, _LINKED])))
    if len(is_categorical) != 1 or any(is_categorical.values()):
        raise FormulaError("The outcome must be one column.", formula, sides.span(1))
    ((outcome,),) = terms
    return outcome, sides[2]


def restrict_covariates(covariates: Covariates, names: Iterable[str]) -> Covariates:
    """Keep only the named covariates, and the terms that need no others."""
    categories = {name: covariates.categories[name] for name in names}
    terms = tuple(term for term in covariates.terms if set(term) <= set(categories))
    return replace(covariates, terms=terms, categories=categories)
