"""How well a fit reproduces its table, and where it fails to."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lcformula._typing import Array
from lcformula.diagnostics.dependence import dependence_table, refit_without_absorption
from lcformula.diagnostics.labelled import read_labelled_pairs
from lcformula.diagnostics.residuals import pattern_residuals
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import SplitOnFieldWarning
from lcformula.inference.goodness import bootstrap_fit_test, is_sparse
from lcformula.patterns.counts import Labels
from lcformula.results.estimated import EstimatedResults
from lcformula.results.prediction import require_two_classes


class GoodnessOfFitResults(EstimatedResults):
    """The part of a fit that gives its fit statistics and residuals."""

    @property
    def deviance(self) -> float:
        """Twice the amount by which the log-likelihood falls short of the saturated model's.

        This is the likelihood-ratio statistic G², on ``df_resid`` degrees of freedom. It is summed
        over the strata of rows that have the same blank fields and the same covariates.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.deviance, 1), res.df_resid
        (2956.8, 19)
        """
        return self.estimate.deviance

    @property
    def deviance_pvalue(self) -> float:
        """The p-value of the deviance against chi-square, or NaN where that would not hold.

        It is NaN if ``df_resid`` is 0, if the rows are weighted or clustered, or if the table is
        sparse: under five observations a cell, or over 40% of the cells empty. For a sparse table,
        use :meth:`gof_test`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.8] * 4, u=[0.1] * 4).simulate(1000)
        >>> round(lcf.lca("1", study).fit().deviance_pvalue, 2)
        0.35
        """
        cells = self.df_resid + self.df_model + 1
        if not self.df_resid or self._is_weighted_or_clustered or is_sparse(self.estimate, cells):
            return np.nan
        return float(chdtrc(self.df_resid, max(self.deviance, 0)))

    @property
    def pearson_chi2(self) -> float:
        """Pearson's chi-square over all possible patterns, including those that never occur.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.pearson_chi2, 1), res.df_resid
        (2940.0, 19)
        """
        return self.estimate.pearson_chi2

    @property
    def adjusted_bic(self) -> float:
        """Sclove's sample-size adjusted BIC, which has ``(nobs + 2) / 24`` in place of ``nobs``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.adjusted_bic, 1), round(res.bic, 1)
        (2440498.8, 2440536.9)
        """
        return -2 * self.llf + math.log((self.nobs + 2) / 24) * self.df_model

    def gof_test(self, nrep: int = 199, *, seed: int | None = 0) -> pd.DataFrame:
        """Test the fit by the parametric bootstrap, which holds in sparse tables too.

        Tables are simulated from the fit, and each is refitted. Their rows are independent, so
        a fit with clusters is refused. Each pattern of blanks adds cells, so even a few blanks cost
        this test and the deviance much power. :meth:`dependence` does not lose it.

        Parameters
        ----------
        nrep : int, default 199
            The number of tables. The least possible p-value is ``1 / (nrep + 1)``.
        seed : int or None, default 0
            The seed of the random draws. None gives other draws each time.

        Returns
        -------
        DataFrame
            The rows ``deviance`` and ``pearson_chi2``, with the columns ``statistic`` and
            ``pvalue``. A small p-value means that the model does not fit.

        Raises
        ------
        DataError
            If the counts are weighted, as in a survey or a linkage.

        Examples
        --------
        This table is too sparse for the chi-square. In earnest, keep the default ``nrep``.

        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.4, m=[0.8] * 6, u=[0.2] * 6).simulate(200)
        >>> res = lcf.lca("1", study).fit()
        >>> res.deviance_pvalue
        nan
        >>> res.gof_test(nrep=19).round(2)
                      statistic  pvalue
        deviance          77.96     0.1
        pearson_chi2      72.58     0.1
        """
        self._refuse_clusters("gof_test()")
        return bootstrap_fit_test(self.estimate, nrep, np.random.default_rng(seed))

    @property
    def fittedvalues(self) -> Array:
        """The expected count of each distinct pattern, as a Series.

        A pattern is labelled by the first row that has it. For a value for each row, use
        :meth:`predict`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.fittedvalues.head(3).round().tolist(), table["count"].head(3).tolist()
        ([4468.0, 50283.0, 3390.0], [5345, 48981, 2898])
        """
        return self.estimate.expected

    @property
    def resid(self) -> Array:
        """The observed less the expected count of each distinct pattern, as a Series.

        A pattern is labelled by the first row that has it. :meth:`residuals` also shows the
        patterns.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.resid.head(3).round().tolist()
        [877.0, -1302.0, -492.0]
        """
        return self.model.freq_weights - self.estimate.expected

    def residuals(self) -> pd.DataFrame:
        """Tabulate the observed and the expected count of each pattern, the worst fitted first.

        Returns
        -------
        DataFrame
            A row for each distinct pattern, labelled by the first row that has it. The columns are
            the fields and covariates, the ``observed`` and ``expected`` counts, and the ``pearson``
            residual.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.residuals().drop(columns="expected").head(3).round(1)
            zip  tel  middle_initial  last_name  sex  observed  pearson
        31    1    1               1          1    1   24661.0     32.0
        7     0    0               1          1    1   36498.0    -18.5
        27    1    1               0          1    1   85415.0    -14.3
        """
        return pattern_residuals(self.estimate)

    @cached_property
    def _estimate_for_residuals(self) -> Estimate:
        """The estimate whose residuals show the dependence that the formula lacks.

        Classes that merely repeat some fields absorb the dependence between those, and leave no
        residual. In that case this is a refit in which they cannot.
        """
        if self._has_finding(SplitOnFieldWarning):
            return refit_without_absorption(self.estimate)
        return self.estimate

    def dependence(
        self, labelled: Any = None, *, labels: Labels | None = None, weights: Any = None
    ) -> pd.DataFrame:
        """Measure, for each pair of fields, the association that the model leaves unexplained.

        Parameters
        ----------
        labelled : DataFrame, optional
            Rows whose true class is known, with the fields and the labels. If given, their own
            association is set against independence within their true classes, and not against
            this fit. It needs two classes.
        labels : str or pair of str, optional
            The label columns of ``labelled``, as for :meth:`evaluate`.
        weights : str or array_like, optional
            The inverse of each labelled row's chance of being labelled.

        Returns
        -------
        DataFrame
            A row for each ``pair`` of fields, such as ``"a:b"``, with the largest absolute residual
            first. The columns are:

            - ``observed`` and ``expected``: the correlation, or Cramér's V if a field is nominal;
            - ``residual``: the first less the second;
            - ``bivariate_residual``: Pearson's chi-square of the two-way table, over its degrees of
              freedom;
            - ``term``: what to add to the formula to allow for this association.

        See Also
        --------
        select : Add such terms one by one.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("1", table, freq_weights="count").fit()
        >>> res.dependence()[["residual", "term"]].head(2).round(2)
                                  residual                            term
        pair
        last_name:sex                 0.13          (last_name:sex | M==0)
        middle_initial:last_name      0.04  (middle_initial:last_name | M)
        """
        if labelled is None:
            return dependence_table(self._estimate_for_residuals)
        require_two_classes(self.estimate, "Comparing with labels")
        return dependence_table(
            self.estimate, read_labelled_pairs(self.model.table, labelled, labels, weights)
        )
