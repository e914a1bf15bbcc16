"""The results of a regression on linked files."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults, LikelihoodResultsWrapper, Model
from statsmodels.base.wrapper import populate_wrapper

from lcformula._typing import Array
from lcformula.inference.covariance import critical_value
from lcformula.linkage.analysis.equations import SHIFT_SPREAD
from lcformula.summaries.document import Summary, facts, interval, number


class LinkedGLMResults(LikelihoodModelResults):
    """A regression that allows for false and missed links.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        With ``conf_int``, ``cov_params``, ``t_test`` and ``wald_test``, as in statsmodels.
    naive : GLMResults
        The same regression with the links taken as true.
    shift, shift_std_err : float
        How much higher the log odds of the links seem to be than the linkage says.
    nobs : float
        The records that are expected to have a partner; if being linked is the outcome, all.
    llf : float
        NaN, since there is no likelihood.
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
        size, data = len(naive.params), naive.model.data
        super().__init__(
            Model(data.orig_endog, data.orig_exog), params[:size], covariance[:size, :size]
        )
        self.naive, self.nobs, self._overview = naive, nobs, overview
        self.df_model, self.df_resid = size - 1, nobs - size
        self.shift, self.shift_std_err = float(params[-1]), float(np.sqrt(covariance[-1, -1]))

    def summary(self, alpha: float = 0.05) -> Summary:
        """The coefficients, beside those that take the links as true.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence of the intervals.

        Returns
        -------
        Summary
        """
        reach = critical_value(alpha) * self.bse
        columns = {
            "coef": self.params,
            "std err": self.bse,
            "z": [number(z, 2) for z in self.tvalues],
            "P>|z|": [f"{p:.3f}" for p in self.pvalues],
            f"{100 * (1 - alpha):g}% interval": list(
                map(interval, self.params - reach, self.params + reach)
            ),
            "naive coef": np.asarray(self.naive.params),
        }
        notes = [
            f"The log odds of the links were shifted by {self.shift:.2f} (standard error "
            f"{self.shift_std_err:.2f}), under an assumed normal prior about 0 with the standard "
            f"deviation {SHIFT_SPREAD}. The sandwich standard errors allow for this.",
            "The outcome is assumed not to affect how well a record can be linked.",
        ]
        tables = {
            "": facts(self._overview),
            "Coefficients": pd.DataFrame(columns, self.model.exog_names),
        }
        return Summary("Regression on linked files", tables, notes)


class LinkedGLMResultsWrapper(LikelihoodResultsWrapper):
    """Gives the coefficients their names."""


populate_wrapper(LinkedGLMResultsWrapper, LinkedGLMResults)
