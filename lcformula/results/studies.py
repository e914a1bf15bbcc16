"""What a diagnostic study or a survey asks of a fit: accuracy, groups, covariates and outcomes."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lcformula.exceptions import (
    DataError,
    FormulaError,
    IdentificationError,
    check_choice,
    quoted_list,
    silence_warnings,
    warn,
)
from lcformula.formula.syntax import quote
from lcformula.inference import classes, covariate_effects, distal
from lcformula.inference.boundary import clip_start
from lcformula.inference.survey import unit_numbers
from lcformula.patterns.fields import Field
from lcformula.patterns.spellings import unknown_positive_error
from lcformula.results.estimated import EstimatedResults
from lcformula.results.frames import Estimates, estimates_at
from lcformula.results.prediction import require_two_classes

# The estimate is already a good start, so a few random ones suffice. Each field pays for them.
_INVARIANCE_STARTS = 4


class StudyResults(EstimatedResults):
    """The part of a fit that speaks of tests, groups, covariates and outcomes."""

    def accuracy(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Rate each field as a diagnostic test for ``M==1``.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        method : {"auto", "profile", "wald"}, default "auto"
            How to find the intervals, as for :meth:`probabilities`.

        Returns
        -------
        DataFrame
            Indexed by ``test`` and ``measure``. The measures are the sensitivity, the specificity,
            the positive and negative predictive values, and the positive and negative likelihood
            ratios. The columns are ``estimate``, ``std_err``, ``lower``, ``upper``, and whether the
            estimate is on a ``boundary``.

        Raises
        ------
        DataError
            Unless there are two classes, and it is known which result of a test is positive.

        See Also
        --------
        contrast : Compare two tests.

        Notes
        -----
        A field with more than two levels is positive at its top level, and nominal fields are left
        out. Predictive values are at the prevalence of the whole sample.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.accuracy().loc["pcr", ["estimate", "lower", "upper"]].round(2)
                                   estimate  lower  upper
        measure
        sensitivity                    0.94   0.89   0.99
        specificity                    0.96   0.94   0.99
        positive predictive value      0.92   0.86   0.97
        negative predictive value      0.97   0.95   1.00
        positive likelihood ratio     25.02  14.73  70.86
        negative likelihood ratio      0.06   0.01   0.12
        """
        require_two_classes(self.estimate, "accuracy()")
        if error := unknown_positive_error(self.model.table.fields):
            raise error
        if not self._probabilities.ordered_field_indices:
            raise DataError("accuracy() needs fields with a positive result, and all are nominal.")
        fields = self.model.table.fields
        if nominal := [field.name for field in fields if not (field.ordered or field.is_group)]:
            warn(
                f"No result of {quoted_list(nominal)} is known to be the positive one, so these "
                'are left out. Give positive=, and list results such as "equivocal" in na_values=.'
            )
        return self._probabilities.accuracy(alpha, method)

    def _group_field(self) -> Field:
        """The field whose levels are the groups of ``groups=``."""
        structure = self.estimate.structure
        if structure.group is None or structure.classes == 1:
            raise DataError("This needs groups=, and two classes or more.")
        return structure.fields[structure.group]

    def group_prevalence(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Tabulate the share of ``M==1`` in each of the model's ``groups``.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        method : {"auto", "profile", "wald"}, default "auto"
            How to find the intervals, as for :meth:`probabilities`.

        Returns
        -------
        DataFrame
            A row for each group, with the columns ``estimate``, ``std_err``, ``lower``, ``upper``,
            and whether the estimate is on the ``boundary`` of 0 or 1.

        Raises
        ------
        DataError
            If the model has no ``groups``, or only one class.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> m, u = [0.9, 0.8, 0.7], [0.05, 0.1, 0.1]
        >>> city = lcf.Scenario(0.5, m, u).simulate(1000, seed=1).assign(clinic="city")
        >>> rural = lcf.Scenario(0.2, m, u).simulate(1000, seed=2).assign(clinic="rural")
        >>> study = pd.concat([city, rural], ignore_index=True)
        >>> lcf.lca("1", study, groups="clinic").fit().group_prevalence().round(2)
                estimate  std_err  lower  upper  boundary
        clinic
        city        0.50     0.02   0.47   0.54     False
        rural       0.19     0.01   0.16   0.22     False
        """
        groups = self._group_field()
        names = [f"prevalence[{groups.name}={group}]" for group in groups.levels]
        prevalences = self.estimates(names, alpha, method)
        return prevalences.set_axis(pd.Index(groups.levels, name=groups.name))

    def invariance(self) -> pd.DataFrame:
        """Test for each field that it works alike in all of the model's ``groups``.

        The model is refitted with ``field:group | M`` added, for one field at a time.

        Returns
        -------
        DataFrame
            Indexed by ``field``, with the likelihood-ratio ``statistic``, its ``df`` and its
            ``pvalue``. They are NaN where the term cannot be added: if the table could not identify
            it, or the field is within ``re()``. A field that already has the term is left out.

        Raises
        ------
        DataError
            If the model has no ``groups`` or only one class, or if the rows are weighted or
            clustered. In that last case, add the term yourself and use :meth:`wald_test_terms`.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> m, u = [0.9, 0.8, 0.7], [0.05, 0.1, 0.1]
        >>> city = lcf.Scenario(0.5, m, u).simulate(1000, seed=1).assign(clinic="city")
        >>> rural = lcf.Scenario(0.2, m, u).simulate(1000, seed=2).assign(clinic="rural")
        >>> study = pd.concat([city, rural], ignore_index=True)
        >>> lcf.lca("1", study, groups="clinic").fit().invariance().round(2)
               statistic  df  pvalue
        field
        y1          1.26   2    0.53
        y2          1.07   2    0.58
        y3          1.47   2    0.48
        """
        group = self._group_field().name
        if self._is_weighted_or_clustered:
            raise DataError("A likelihood ratio needs independent rows. Use wald_test_terms().")
        rows = {}
        for field in self.model.table.names:
            if field == group:
                continue
            try:
                larger_fit = self._refit_with_term(f"{quote(field)}:{quote(group)} | M")
            except (IdentificationError, FormulaError):
                rows[field] = [np.nan, np.nan, np.nan]
                continue
            if df := larger_fit.df_model - self.df_model:
                statistic = max(2 * (larger_fit.llf - self.llf), 0)
                rows[field] = [statistic, df, chdtrc(df, statistic)]
        tests = pd.DataFrame.from_dict(rows, "index", columns=["statistic", "df", "pvalue"])
        return tests.rename_axis("field")

    def _refit_with_term(self, term: str) -> EstimatedResults:
        """The fit of the formula with one more term, without its warnings."""
        params = clip_start(self.estimate.params)
        start = dict(zip(self.model.exog_names, params, strict=True))
        with silence_warnings():
            larger_model = self.model.with_formula(f"({self.model.formula}) + ({term})")
            return larger_model.fit(start, starts=_INVARIANCE_STARTS)

    @property
    def entropy(self) -> float:
        """The relative entropy, which says how well the classes are told apart.

        It is 1 if every row's class is certain, and 0 if all classes are equally likely for every
        row. A model with one class raises DataError.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> round(res.entropy, 2)
        0.87
        """
        return classes.relative_entropy(self.estimate)

    def classification_table(self) -> pd.DataFrame:
        """Tabulate how often an observation's likeliest class is its true one.

        Returns
        -------
        DataFrame
            A row for each ``assigned`` (likeliest) class. The columns ``M==0``, ``M==1`` and so on
            have the mean probability of each class among the observations assigned there, and
            ``count`` has their number. A diagonal near 1 means that the classes are well apart.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.classification_table().round(2)
                  M==0  M==1  count
        assigned
        0         0.97  0.03  697.0
        1         0.05  0.95  303.0
        """
        counts = pd.DataFrame(classes.classification_counts(self.estimate).T).add_prefix("M==")
        totals = counts.sum(axis=1)
        return counts.div(totals, axis=0).assign(count=totals).rename_axis("assigned")

    def odds_ratios(self, alpha: float = 0.05, reference: int = 0) -> pd.DataFrame:
        """Tabulate how each covariate multiplies the odds of each class against a reference class.

        Parameters
        ----------
        alpha : float, default 0.05
            The Wald intervals have the confidence ``1 - alpha``.
        reference : int, default 0
            The number of the reference class.

        Returns
        -------
        DataFrame
            Indexed by the class ``M`` and the ``term``, with the columns ``estimate``, ``lower``,
            ``upper`` and ``pvalue``.

        Raises
        ------
        DataError
            If the model has no ``prevalence_formula``.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> m, u = [0.9, 0.8, 0.7], [0.05, 0.1, 0.1]
        >>> city = lcf.Scenario(0.5, m, u).simulate(1000, seed=1).assign(clinic="city")
        >>> rural = lcf.Scenario(0.2, m, u).simulate(1000, seed=2).assign(clinic="rural")
        >>> study = pd.concat([city, rural], ignore_index=True)
        >>> lcf.lca("1", study, prevalence_formula="clinic").fit().odds_ratios().round(2)
                           estimate  lower  upper  pvalue
        M term
        1 clinic[T.rural]      0.23   0.19   0.29     0.0
        """
        check_choice("reference", reference, range(self.model.classes))
        return covariate_effects.odds_ratios(self.estimate, self.covariance, reference, alpha)

    def get_margeff(self, alpha: float = 0.05) -> Estimates:
        """Tabulate the average marginal effect of each covariate on the share of each class.

        For a number this is the mean slope of the share. For a category it is the mean change of
        the share from that at the reference category.

        Parameters
        ----------
        alpha : float, default 0.05
            The Wald intervals have the confidence ``1 - alpha``.

        Returns
        -------
        Estimates
            A DataFrame indexed by the class ``M`` and the ``term``, with the columns ``estimate``,
            ``std_err``, ``lower``, ``upper`` and ``pvalue``.

        Raises
        ------
        DataError
            If the model has no ``prevalence_formula``.

        Examples
        --------
        >>> import pandas as pd
        >>> import lcformula as lcf
        >>> m, u = [0.9, 0.8, 0.7], [0.05, 0.1, 0.1]
        >>> city = lcf.Scenario(0.5, m, u).simulate(1000, seed=1).assign(clinic="city")
        >>> rural = lcf.Scenario(0.2, m, u).simulate(1000, seed=2).assign(clinic="rural")
        >>> study = pd.concat([city, rural], ignore_index=True)
        >>> lcf.lca("1", study, prevalence_formula="clinic").fit().get_margeff().round(2)
                           estimate  std_err  lower  upper  pvalue
        M term
        0 clinic[T.rural]      0.31     0.02   0.27   0.36     0.0
        1 clinic[T.rural]     -0.31     0.02  -0.36  -0.27     0.0
        """
        table_at = partial(covariate_effects.marginal_effects, self.estimate, self.covariance)
        return estimates_at(table_at, alpha)

    def distal(self, outcome: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate an outcome's mean, or the shares of its categories, in each class.

        This is the three-step method of Bolck, Croon and Hagenaars. It corrects for
        misclassification, and keeps the outcome from changing the classes.

        Parameters
        ----------
        outcome : str or array_like
            A column of the table that is not a field, or a value for each of its rows. Text is
            categorical, and rows with a blank outcome are left out.
        alpha : float, default 0.05
            The Wald intervals have the confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            Indexed by the class ``M``, or by the category and ``M``. The columns are the
            ``estimate``, its ``std_err``, ``lower`` and ``upper``, and its ``difference`` from that
            of ``M==0`` with the ``pvalue`` of that difference.

        Raises
        ------
        DataError
            If the outcome is a field, if some class is the likeliest for no row, or if the fit no
            longer has its table because it was read from a file.

        Notes
        -----
        The standard errors allow for weights and clusters, but take the fit's estimates as known.

        Examples
        --------
        The diseased stay three days longer.

        >>> import lcformula as lcf
        >>> scenario = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1])
        >>> study = scenario.simulate(2000, truth=True)
        >>> study["days"] = 3 * study.pop("M") + study.index % 5
        >>> lcf.lca("y1 + y2 + y3", study).fit().distal("days").round(1)
           estimate  std_err  lower  upper  difference  pvalue
        M
        0       2.0      0.0    1.9    2.1         0.0     NaN
        1       4.9      0.1    4.8    5.1         2.9     0.0
        """
        table = self.model.table
        values = self.model.column(outcome)
        if isinstance(outcome, str) and values.name in table.names:
            raise DataError(
                f"{outcome!r} is a field, and so helped to define the classes. "
                "List the others in fields=."
            )
        clusters = self.cov_kwds.get("groups")
        if clusters is not None:
            clusters = unit_numbers(self.model.column(clusters), table, "groups")
        return distal.distal_means(self.estimate, values, clusters, alpha)
