"""The results of a regression on linked files."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper, Model
from statsmodels.base.wrapper import populate_wrapper

from lcformula._typing import Array
from lcformula.inference.covariance import critical_value
from lcformula.linkage.analysis.equations import SHIFT_PRIOR_SD
from lcformula.summaries.document import Summary, fact_table
from lcformula.summaries.estimate_tables import coefficient_table


class LinkedGLMResults(LikelihoodModelResults):
    """A regression that allows for false and missed links.

    :func:`linked_glm` returns one. ``conf_int``, ``cov_params``, ``t_test`` and ``wald_test`` work
    as in statsmodels, with a sandwich covariance and the normal distribution.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The coefficients by name, their standard errors, z statistics and two-sided p-values.
    naive : statsmodels GLMResults
        The same regression with the links taken as true.
    shift, shift_std_err : float
        How much higher the log odds of the links seem to be than the linkage says, and the
        standard error of that. For the outcome ``linked`` they stay at their prior, 0 and 0.35.
    nobs : float
        The number of records that are expected to have a partner. For the outcome ``linked``, the
        number of all records in the regression.
    df_model, df_resid : float
        The number of coefficients besides the intercept, and ``nobs`` less the number of all.
    llf : float
        NaN, since estimating equations have no likelihood.

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000, duplicates=0.5)
    >>> cohort, deaths = people[:500], people[500:]
    >>> out = lcf.link(cohort, deaths, id="id")
    >>> res = lcf.linked_glm("linked ~ left.sex", out, cohort.dropna(subset="sex"), deaths)
    >>> res.conf_int().round(1)
                     0    1
    Intercept     -0.1  0.5
    left.sex[T.M] -0.4  0.4
    """

    llf = np.nan

    def __init__(
        self,
        naive: LikelihoodModelResults,
        params: Array,
        covariance: Array,
        nobs: float,
        overview: Mapping[str, str],
    ):
        # The coefficients come first among the parameters of the equations, and the shift last.
        size, data = len(naive.params), naive.model.data
        super().__init__(
            Model(data.orig_endog, data.orig_exog), params[:size], covariance[:size, :size]
        )
        self.naive, self.nobs, self._overview = naive, nobs, overview
        self.df_model, self.df_resid = size - 1, nobs - size
        self.shift, self.shift_std_err = float(params[-1]), float(np.sqrt(covariance[-1, -1]))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Tabulate the coefficients, beside those that take the links as true.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence of the intervals.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> people = lcf.datasets.people(1000, duplicates=0.5)
        >>> cohort, deaths = people[:500], people[500:]
        >>> out = lcf.link(cohort, deaths, id="id")
        >>> res = lcf.linked_glm("linked ~ left.sex", out, cohort.dropna(subset="sex"), deaths)
        >>> res.summary().tables["Coefficients"][["coef", "naive coef"]].round(2)
                       coef  naive coef
        Intercept      0.19        0.18
        left.sex[T.M] -0.03       -0.04
        """
        half_width = critical_value(alpha) * self.bse
        estimates = {
            "coef": self.params,
            "std_err": self.bse,
            "z": self.tvalues,
            "p": self.pvalues,
            "lower": self.params - half_width,
            "upper": self.params + half_width,
            "remark": "",
        }
        table = coefficient_table(pd.DataFrame(estimates, self.model.exog_names), alpha)
        # Covariates come in any units, so these stay numbers, of which small ones keep two digits.
        table["coef"], table["std err"] = self.params, self.bse
        table["naive coef"] = np.asarray(self.naive.params)
        notes = [
            f"The log odds of the links were shifted by {self.shift:.2f} (standard error "
            f"{self.shift_std_err:.2f}), under an assumed normal prior about 0 with the standard "
            f"deviation {SHIFT_PRIOR_SD}. The sandwich standard errors allow for this.",
            "The outcome is assumed not to affect how well a record can be linked.",
        ]
        tables = {"": fact_table(self._overview), "Coefficients": table}
        return Summary("Regression on linked files", tables, notes)


class LinkedGLMResultsWrapper(LikelihoodResultsWrapper):
    """The statsmodels wrapper that names the coefficients. See ``help(lcf.LinkedGLMResults)``."""


populate_wrapper(LinkedGLMResultsWrapper, LinkedGLMResults)
