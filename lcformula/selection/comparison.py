"""Several fits of one table, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.model_results import LatentClassResults
from lcformula.patterns.distinct import distinct_rows
from lcformula.summaries.document import Summarised, Summary, number

_MOST_PATTERNS_SHOWN = 64
_DIGITS = {
    "Deviance": 2,
    "df": 0,
    "Parameters": 0,
    "AIC": 1,
    "BIC": 1,
    "Links": 0,
    "Changed decisions": 0,
}


@dataclass(frozen=True, repr=False)
class Comparison(Summarised):
    """A sensitivity analysis over models.

    Attributes
    ----------
    estimates : DataFrame
        Prevalence, m, u and fit, a column for each model: Table 1 of Xu et al. "Changed
        decisions" counts pairs linked at probability 0.5 by this model or the first, but not both.
    expected : DataFrame
        Observed and expected counts by pattern: their Table 2.
    changes : DataFrame
        Changed decisions between every two models.
    """

    estimates: pd.DataFrame
    expected: pd.DataFrame
    changes: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def prevalence_range(self) -> tuple[float, float]:
        prevalence = self.estimates.loc["Prevalence"]
        return float(prevalence.min()), float(prevalence.max())

    def summary(self, expected: bool = True) -> Summary:
        """``expected=False`` leaves out the counts by pattern."""
        rows = {
            n: [number(v, _DIGITS.get(n, 4)) for v in row] for n, row in self.estimates.iterrows()
        }
        tables = {
            "Estimates": pd.DataFrame.from_dict(rows, "index", columns=self.estimates.columns)
        }
        if expected:
            counts = self.expected.head(_MOST_PATTERNS_SHOWN).map(number, digits=1)
            tables[f"Counts by pattern ({len(counts)} of {len(self.expected)})"] = counts
        notes = list(self.notes)
        if "Prevalence" in self.estimates.index:
            spread = "Prevalence runs from {} to {}.".format(*map(number, self.prevalence_range))
            notes.insert(0, f"{spread} A better fit need not link better: report the spread.")
        return Summary("Comparison of models", tables, notes)


def compare(fits: Mapping[str, LatentClassResults]) -> Comparison:
    """Compare fits of the same table, given as ``{"FS": a, "LL": b}``."""
    if not isinstance(fits, Mapping) or not fits:
        raise DataError('Give the fits by name, as in compare({"FS": a, "LL": b}).')
    table = next(iter(fits.values())).model.table
    kinds = shared_patterns(fits)
    first = kinds[next(iter(fits))]
    expected = {"Observed": np.bincount(first, table.counts)}
    columns, linked, notes = {}, {}, []
    for name, fit in fits.items():
        own, size = fit.model.table, len(expected["Observed"])
        expected[name] = np.bincount(kinds[name], fit.estimate.expected, size)[:size]
        columns[name] = _column(fit)
        if fit.model.classes == 2:
            links = (fit.estimate.posterior(own.rows)[1] >= 0.5) & fit.has_second_class
            linked[name] = pd.Series(np.bincount(kinds[name], own.candidates * links, size)[:size])
            columns[name]["Links"] = linked[name].sum()
        notes += [f"{name}: {note}" for note in fit.notes]
    changes = pd.DataFrame(
        {a: {b: (x - y).abs().sum() for b, y in linked.items()} for a, x in linked.items()}
    )
    for name in linked:
        columns[name]["Changed decisions"] = changes.iloc[0][name]
    labels = sorted({k: None for c in columns.values() for k in c}, key=lambda k: k in _DIGITS)
    patterns = table.to_frame().iloc[np.unique(first, return_index=True)[1]]
    index = pd.MultiIndex.from_frame(
        patterns.iloc[:, : None if _same_covariates(fits) else len(table.fields)]
    )
    return Comparison(
        pd.DataFrame(columns, index=labels),
        pd.DataFrame(expected, index=index),
        changes,
        tuple(notes),
    )


def _same_covariates(fits: Mapping[str, LatentClassResults]) -> bool:
    used = [fit.model.table.covariates for fit in fits.values()]
    return len({tuple(own.categories) if own else () for own in used}) == 1


def shared_patterns(fits: Mapping[str, LatentClassResults]) -> dict[str, Array]:
    """Number each fit's patterns alike, and refuse fits of different tables.

    Covariates are part of a pattern if all the fits have the same ones.
    """
    names, tables = list(fits), [fit.model.table for fit in fits.values()]
    order, frames = tables[0].names, []
    for name, table in zip(names, tables, strict=True):
        if set(table.fields) != set(tables[0].fields):
            raise DataError(f"{name!r} and {names[0]!r} have different fields or levels.")
        frames.append(pd.DataFrame(table.codes[:, [table.names.index(field) for field in order]]))
        if table.covariate_values is not None and _same_covariates(fits):
            frames[-1] = frames[-1].join(table.covariate_values.reset_index(drop=True))
    stacked = pd.concat(frames)
    kind = distinct_rows([pd.factorize(column)[0] for _, column in stacked.items()], len(stacked))[
        1
    ]
    kinds = np.split(kind, np.cumsum([len(frame) for frame in frames])[:-1])
    counts = [np.bincount(k, t.counts, kind.max() + 1) for k, t in zip(kinds, tables, strict=True)]
    for name, own in zip(names, counts, strict=True):
        if not np.allclose(own, counts[0]):
            raise DataError(f"{name!r} and {names[0]!r} were fitted to different counts.")
    return dict(zip(names, kinds, strict=True))


def _column(fit: LatentClassResults) -> dict[str, float]:
    if fit.model.classes == 2:
        column = {"Prevalence": fit.prevalence}
        column |= {f"{own.name}: {field}": p for own in (fit.m, fit.u) for field, p in own.items()}
    else:
        column = {f"Share of M=={klass}": share for klass, share in fit.shares.items()}
    return column | {
        "Deviance": fit.deviance,
        "df": fit.df_resid,
        "Parameters": fit.df_model,
        "AIC": fit.aic,
        "BIC": fit.bic,
    }
