"""From a fit and value frequencies to the plain arrays that score pairs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError, check_choice, listing
from lcformula.linkage.model.scoring import Frequencies, Scorer, outside_frequencies
from lcformula.linkage.records.dates import DateStyle
from lcformula.linkage.records.table import Raw
from lcformula.linkage.schema.schema import Schema
from lcformula.patterns.fields import MISSING
from lcformula.patterns.table import PatternTable, Rows
from lcformula.results.fitted import LatentClassResults


def read_frequencies(
    given: Any, schema: Schema, counted: Callable[[str], Frequencies]
) -> dict[str, Frequencies]:
    """The frequencies that ``term_frequency=`` asks for, by field."""
    if isinstance(given, bool):
        given = [own.name for own in schema.comparisons] if given else []
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence):
        raise DataError("term_frequency= takes True, False, a list of fields, or tables by field.")
    if isinstance(given, Mapping):
        tables = dict.fromkeys((own.name for own in schema.comparisons), True) | dict(given)
    else:
        tables = dict.fromkeys(given, True)
    frequencies, fields = {}, {name: schema.columns[name] for name in schema.names}
    for name, table in tables.items():
        check_choice("term_frequency", name, fields)
        if table is True:
            frequencies[name] = counted(name)
        elif table is not False:
            style = DateStyle() if fields[name].kind == "date" else None
            raw = Raw.read(pd.Series(table).index.to_series(), name).cleaned(fields[name], style)
            frequencies[name] = outside_frequencies(table, raw.values.take(raw.codes), name)
    return frequencies


def make_scorer(
    fit: LatentClassResults, schema: Schema, patterns: Array, frequencies: dict[str, Frequencies]
) -> Scorer:
    fitted, own = fit.model.table.fields, schema.fields
    if fit.model.classes != 2 or not set(fitted) <= set(own):
        lacking = listing(field.name for field in fitted if field not in own)
        raise DataError(f"The model was not fitted to these comparisons. It differs in {lacking}.")
    places = [own.index(field) for field in fitted]
    codes = _as_seen_levels(schema.levels_of(patterns)[:, places], fit.model.table)
    rows = Rows(codes, np.ones((len(patterns), 1)))
    joint = fit.estimate.component_log_joint(rows, floored=True)
    is_match = fit.model.structure.class_indicator[1] > 0
    log_odds = joint[~is_match] - np.logaddexp.reduce(joint[is_match], axis=0)
    reach = np.zeros((len(log_odds), len(own)))
    reach[:, places] = _frequency_reach(fit)
    if not fit.has_second_class:
        log_odds = np.maximum(log_odds, 700)
    return Scorer(schema, patterns, log_odds, reach, frequencies, fit.estimate.prior_bits)


def _as_seen_levels(codes: Array, table: PatternTable) -> Array:
    """A partial level that the fit never met has only its prior, so it counts as the next down."""
    for j, field in enumerate(table.fields):
        seen = np.isin(np.arange(field.size), table.codes[:, j])
        seen[field.top] = True
        lowered = np.maximum.accumulate(np.arange(field.size) * seen)
        codes[:, j] = np.append(lowered, MISSING)[codes[:, j]]
    return codes


def _frequency_reach(fit: LatentClassResults) -> Array:
    """For each component of the non-matches and each field, 1 if its value's frequency applies.

    Frequency matters where agreement is by chance, as it is not for a household's own surname.
    """
    structure = fit.model.structure
    components = [component for component in structure.components if component.klass == 0]
    reach = np.zeros((len(components), len(structure.fields)))
    for own, component in zip(reach, components, strict=True):
        for factor in set(component.factors) & set(components[0].factors):
            own[list(factor.fields)] = 1
    return reach
