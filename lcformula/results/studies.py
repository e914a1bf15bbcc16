"""What the results of a diagnostic study or a survey can say beyond the coefficients."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lcformula.estimation.odds import SHARE
from lcformula.estimation.probability_names import (
    NamedProbability,
    find_probabilities,
    probability_names,
)
from lcformula.exceptions import DataError, FormulaError, IdentificationError, check_choice, quietly
from lcformula.formula.syntax import quote
from lcformula.inference import classes
from lcformula.inference.goodness import bootstrap_fit_test
from lcformula.inference.probabilities import Probabilities
from lcformula.inference.survey import unit_numbers
from lcformula.results.counted import CountedResults
from lcformula.results.frames import Estimates
from lcformula.results.posterior import Posterior, posterior


class StudyResults(CountedResults):
    """The part of :class:`LatentClassResults` that speaks of tests, groups and classes."""

    _probabilities: Probabilities

    @cached_property
    def _reported(self) -> dict[str, NamedProbability]:
        """The probabilities that a report would list, by their names."""
        structure = self.estimate.structure
        names = probability_names(structure)
        are_tests = structure.classes == 2 and all(
            f.ordered and f.size == 2 for f in structure.fields if not f.is_group
        )
        kinds = ["prevalence", "sensitivity(", "specificity("] if are_tests else ["P("]
        by_group = {
            j
            for factor in structure.factors
            if structure.group in factor.fields
            for j in factor.fields
        }
        return {
            name: named
            for kind in kinds
            for name, named in names.items()
            if name.startswith(kind)
            and (named.level.group < 0 or named.level.field in {SHARE, *by_group})
        }

    def estimates(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05, method: str = "auto"
    ) -> pd.DataFrame:
        """Probabilities by the names that ``fixed=`` uses, with intervals.

        Parameters
        ----------
        names : str or list of str, optional
            By default the prevalence, sensitivities and specificities, also by group where they
            can differ. For other models, every share and every level.
        alpha : float, default 0.05
        method : {"auto", "profile", "wald"}
            As for :meth:`probabilities`.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``lower``, ``upper``, and whether it is on a ``boundary``.
        """
        names = (
            list(self._reported)
            if names is None
            else [names]
            if isinstance(names, str)
            else list(names)
        )
        wanted = find_probabilities(names, self.estimate.structure, "The request")
        return self._probabilities.of(wanted, alpha, method).set_axis(names)

    def contrast(
        self, first: str, second: str, alpha: float = 0.05, method: str = "auto"
    ) -> pd.Series:
        """The difference of two probabilities, such as two tests' sensitivities.

        Parameters
        ----------
        first, second : str
            Names as for :meth:`estimates`.
        alpha, method
            As for :meth:`estimates`.

        Returns
        -------
        Series
            The ``estimate`` of the first less the second, ``std_err``, ``lower`` and ``upper``.
        """
        minuend, subtrahend = find_probabilities(
            [first, second], self.estimate.structure, "The contrast"
        )
        found = self._probabilities.difference(minuend, subtrahend, alpha, method)
        return found.rename(f"{first} - {second}")

    def _groups(self) -> Any:
        structure = self.estimate.structure
        if structure.group is None or structure.classes == 1:
            raise DataError("This needs groups=, and two classes or more.")
        return structure.fields[structure.group]

    def group_prevalence(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """The share of M==1 in each group, with its interval.

        Parameters
        ----------
        alpha, method
            As for :meth:`estimates`.

        Returns
        -------
        DataFrame
        """
        groups = self._groups()
        frame = self.estimates(
            [f"prevalence[{groups.name}={g}]" for g in groups.levels], alpha, method
        )
        return frame.set_axis(pd.Index(groups.levels, name=groups.name))

    def invariance(self) -> pd.DataFrame:
        """For each field, the likelihood-ratio test that it works alike in all groups.

        Returns
        -------
        DataFrame
            The ``statistic``, ``df`` and ``pvalue`` of adding ``field:group | M``. They are NaN
            where the table could not identify that model, and for a field within ``re()``.
        """
        group, model, rows = self._groups().name, self.model, {}
        if model.table.is_weighted or self.cov_type == "cluster":
            raise DataError("A likelihood ratio needs independent rows. Use wald_test_terms().")
        for name in (name for name in model.table.names if name != group):
            try:
                with quietly():
                    freer = model.with_formula(
                        f"({model.formula}) + ({quote(name)}:{quote(group)} | M)"
                    )
                    start = dict(
                        zip(model.exog_names, self.estimate.params.clip(-6, 6), strict=True)
                    )
                    llf = freer.fit(start, starts=4).llf
            except (IdentificationError, FormulaError):
                rows[name] = [np.nan] * 3
                continue
            if df := freer.df_model - self.df_model:
                rows[name] = [statistic := max(2 * (llf - self.llf), 0), df, chdtrc(df, statistic)]
        return pd.DataFrame.from_dict(
            rows, "index", columns=["statistic", "df", "pvalue"]
        ).rename_axis("field")

    def posterior(self, draws: int = 8000, *, seed: int | None = 0) -> Posterior:
        """Sample the posterior, under ``priors=`` and otherwise flat priors on the probabilities.

        Parameters
        ----------
        draws : int, default 8000
            If the chains have not mixed by then, four times as many are drawn.
        seed : int, default 0

        Returns
        -------
        Posterior
        """
        effect = (
            self.covariance.design_effect(self._observed)
            if self.cov_type == "cluster" or self.model.table.squared_weights is not None
            else 1.0
        )
        return posterior(self.estimate, self._reported, effect, draws, seed)

    def gof_test(self, nrep: int = 199, *, seed: int | None = 0) -> pd.DataFrame:
        """Test the fit by the parametric bootstrap, which holds in sparse tables too.

        Parameters
        ----------
        nrep : int, default 199
        seed : int, default 0

        Returns
        -------
        DataFrame
            The ``statistic`` and ``pvalue`` of the deviance, and of Pearson's chi-square.
        """
        return bootstrap_fit_test(self.estimate, nrep, np.random.default_rng(seed))

    @property
    def entropy(self) -> float:
        """The relative entropy: 1 if everyone's class is certain, and 0 if all are as likely."""
        return classes.relative_entropy(self.estimate)

    @property
    def adjusted_bic(self) -> float:
        """Sclove's BIC, with (n + 2) / 24 in place of n."""
        return -2 * self.llf + math.log((self.nobs + 2) / 24) * self.df_model

    def classification_table(self) -> pd.DataFrame:
        """By likeliest class, the mean probability of each class and the number of people.

        Returns
        -------
        DataFrame
        """
        counts = pd.DataFrame(classes.classification_counts(self.estimate).T).add_prefix("M==")
        assigned = counts.sum(axis=1)
        return counts.div(assigned, axis=0).assign(count=assigned).rename_axis("assigned")

    def odds_ratios(self, alpha: float = 0.05, reference: int = 0) -> pd.DataFrame:
        """For each covariate, the odds ratio of each class against a reference class.

        Parameters
        ----------
        alpha : float, default 0.05
        reference : int, default 0

        Returns
        -------
        DataFrame
            ``estimate``, ``lower``, ``upper`` and ``pvalue``.
        """
        check_choice("reference", reference, range(self.model.classes))
        return classes.odds_ratios(self.estimate, self.covariance, reference, alpha)

    def get_margeff(self, alpha: float = 0.05) -> Estimates:
        """The average marginal effect of each covariate on each class's share.

        Parameters
        ----------
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``lower``, ``upper`` and ``pvalue``. A category is set
            against its reference.
        """
        return Estimates.of(
            lambda level: classes.marginal_effects(self.estimate, self.covariance, level), alpha
        )

    def distal(self, outcome: Any, alpha: float = 0.05) -> pd.DataFrame:
        """An outcome by class, corrected for misclassification by the three-step BCH method.

        Parameters
        ----------
        outcome : str or array
            A column that is no field, or a value for each row.
        alpha : float, default 0.05

        Returns
        -------
        DataFrame
            For each class the ``estimate`` of its mean, or of its share of each category, with
            ``std_err``, ``lower`` and ``upper``; and the ``difference`` from M==0 with its
            ``pvalue``. The errors take the first step's estimates as known.
        """
        table = self.model.table
        if isinstance(outcome, str) and outcome in table.names:
            raise DataError(
                f"{outcome!r} is a field, and so helped to define the classes. "
                "List the others in fields=."
            )
        groups = self.cov_kwds.get("groups")
        units = None if groups is None else unit_numbers(self.model.column(groups), table, "groups")
        return classes.distal_means(self.estimate, self.model.column(outcome), units, alpha)
