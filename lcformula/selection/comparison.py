"""Several fits of one table, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcformula._typing import Array
from lcformula.exceptions import DataError
from lcformula.model_results import LatentClassResults
from lcformula.selection.alignment import align_patterns, have_same_covariates
from lcformula.summaries.document import Summary, SummaryDisplay, format_number

# This is every pattern of six binary fields, and about a page.
_MOST_PATTERNS_SHOWN = 64
# The rows that follow the probabilities, with the decimals that a summary gives them.
_STATISTIC_DIGITS = {
    "Deviance": 2,
    "df": 0,
    "Parameters": 0,
    "AIC": 1,
    "BIC": 1,
    "Links": 0,
    "Changed decisions": 0,
}


@dataclass(frozen=True, repr=False)
class Comparison(SummaryDisplay):
    """Several models of one table side by side, as :func:`compare` returns them.

    It prints as its summary. Throughout, a link is a pair with a probability of 0.5 or more.

    Attributes
    ----------
    estimates : DataFrame
        A column for each model, as in Table 1 of Xu et al. (2019). The rows are "Prevalence",
        "m: <field>" and "u: <field>" for two classes, or else "Share of M==<class>"; then
        "Deviance", "df", "Parameters", "AIC" and "BIC". Two classes also have "Links", and "Changed
        decisions": the pairs linked by this model or by the first such model, but not by both.
    expected : DataFrame
        Indexed by pattern: the "Observed" count and each model's expected count, as in their
        Table 2.
    changes : DataFrame
        The changed decisions between every two models that have two classes.
    notes : tuple of str
        The notes of each fit, after its name.

    Examples
    --------
    >>> import lcformula as lcf
    >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
    >>> fits = {"FS": model.fit(), "LL": model.with_formula("zip:tel | M==1").fit()}
    >>> lcf.compare(fits).changes.astype(int)
            FS      LL
    FS       0  251435
    LL  251435       0
    """

    estimates: pd.DataFrame
    expected: pd.DataFrame
    changes: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def prevalence_range(self) -> tuple[float, float]:
        """The least and the greatest prevalence among the models that have two classes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
        >>> fits = {"FS": model.fit(), "LL": model.with_formula("zip:tel | M==1").fit()}
        >>> [round(prevalence, 2) for prevalence in lcf.compare(fits).prevalence_range]
        [0.44, 0.86]
        """
        prevalence = self.estimates.loc["Prevalence"]
        return float(prevalence.min()), float(prevalence.max())

    def summary(self, expected: bool = True) -> Summary:
        """Summarise the estimates and the fit of every model.

        Parameters
        ----------
        expected : bool, default True
            Whether to add the observed and expected counts of the first 64 patterns.

        Returns
        -------
        Summary
            The tables, with the range of the prevalence and the fits' notes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
        >>> fits = {"FS": model.fit(), "LL": model.with_formula("zip:tel | M==1").fit()}
        >>> summary = lcf.compare(fits).summary(expected=False)
        >>> summary.tables["Estimates"].loc[["Prevalence", "Deviance", "Changed decisions"]]
                                  FS        LL
        Prevalence            0.4415    0.8588
        Deviance           10,706.54  2,956.77
        Changed decisions          0   251,435
        """
        rows = {
            label: [format_number(value, _STATISTIC_DIGITS.get(label, 4)) for value in values]
            for label, values in self.estimates.iterrows()
        }
        tables = {
            "Estimates": pd.DataFrame.from_dict(rows, "index", columns=self.estimates.columns)
        }
        if expected:
            counts = self.expected.head(_MOST_PATTERNS_SHOWN).map(format_number, digits=1)
            tables[f"Counts by pattern ({len(counts)} of {len(self.expected)})"] = counts
        notes = list(self.notes)
        if "Prevalence" in self.estimates.index:
            least, greatest = self.prevalence_range
            spread = f"Prevalence runs from {format_number(least)} to {format_number(greatest)}."
            notes.insert(0, f"{spread} A better fit need not link better: report the spread.")
        return Summary("Comparison of models", tables, notes)


def compare(fits: Mapping[str, LatentClassResults]) -> Comparison:
    """Set fits of the same table side by side, to see how much the choice of model matters.

    Parameters
    ----------
    fits : dict of str to LatentClassResults
        The fits by name. They need not be nested, and may have different numbers of classes.

    Returns
    -------
    Comparison
        Their estimates, fit statistics and expected counts, and how many decisions differ.

    Raises
    ------
    DataError
        If the fits differ in their fields, levels or counts.

    See Also
    --------
    lr_test : Test a fit against a larger one.
    select : Search for the interactions that a table needs.

    Examples
    --------
    One interaction almost doubles the estimated share of matches.

    >>> import lcformula as lcf
    >>> model = lcf.lca("1", lcf.datasets.load("hospital_ssn").data, freq_weights="count")
    >>> fits = {"FS": model.fit(), "LL": model.with_formula("zip:tel | M==1").fit()}
    >>> lcf.compare(fits).estimates.loc[["Prevalence", "Deviance", "df"]].round(2)
                      FS       LL
    Prevalence      0.44     0.86
    Deviance    10706.54  2956.77
    df             20.00    19.00
    """
    if not isinstance(fits, Mapping) or not fits:
        raise DataError('Give the fits by name, as in compare({"FS": a, "LL": b}).')
    pattern_ids = align_patterns(fits)
    counts = _counts_by_pattern(fits, pattern_ids)
    links = {
        name: _sum_by_pattern(_links_by_row(fit), pattern_ids[name], len(counts))
        for name, fit in fits.items()
        if fit.model.classes == 2
    }
    changes = pd.DataFrame(
        {a: {b: np.abs(links[a] - links[b]).sum() for b in links} for a in links}
    )
    columns = {name: _estimates(fit) for name, fit in fits.items()}
    for name in links:
        columns[name]["Links"] = links[name].sum()
        columns[name]["Changed decisions"] = changes.iloc[0][name]
    # Models with different classes have different probabilities, which all precede the statistics.
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    index = sorted(labels, key=lambda label: label in _STATISTIC_DIGITS)
    notes = tuple(f"{name}: {note}" for name, fit in fits.items() for note in fit.notes)
    return Comparison(pd.DataFrame(columns, index=index), counts, changes, notes)


def _sum_by_pattern(values: Array, pattern_ids: Array, patterns: int) -> Array:
    """Sum a value for each row of a fit's table within each of the first fit's patterns.

    Any further patterns are dropped. They have a count of 0, or the fits would have been refused.
    """
    return np.bincount(pattern_ids, values, patterns)[:patterns]


def _counts_by_pattern(
    fits: Mapping[str, LatentClassResults], pattern_ids: Mapping[str, Array]
) -> pd.DataFrame:
    """The observed and expected counts, indexed by the first fit's patterns."""
    first_name = next(iter(fits))
    table, first_ids = fits[first_name].model.table, pattern_ids[first_name]
    patterns = table.to_frame().iloc[np.unique(first_ids, return_index=True)[1]]
    if not have_same_covariates(fits):
        patterns = patterns.iloc[:, : len(table.fields)]
    counts = {"Observed": np.bincount(first_ids, table.counts)}
    for name, fit in fits.items():
        counts[name] = _sum_by_pattern(fit.estimate.expected, pattern_ids[name], len(patterns))
    return pd.DataFrame(counts, index=pd.MultiIndex.from_frame(patterns))


def _links_by_row(fit: LatentClassResults) -> Array:
    """How many pairs of each row of a fit's table are linked at probability 0.5."""
    table = fit.model.table
    is_link = (fit.estimate.posterior(table.rows)[1] >= 0.5) & fit.has_second_class
    return table.candidates * is_link


def _estimates(fit: LatentClassResults) -> dict[str, float]:
    """A fit's probabilities and statistics, by the label of their row."""
    if fit.model.classes == 2:
        column = {"Prevalence": fit.prevalence}
        column |= {f"m: {field}": m for field, m in fit.m.items()}
        column |= {f"u: {field}": u for field, u in fit.u.items()}
    else:
        column = {f"Share of M=={klass}": share for klass, share in fit.shares.items()}
    return column | {
        "Deviance": fit.deviance,
        "df": fit.df_resid,
        "Parameters": fit.df_model,
        "AIC": fit.aic,
        "BIC": fit.bic,
    }
