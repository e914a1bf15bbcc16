"""A fit that was saved without its rows, because their covariates could single people out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError
from lcformula.results.fitted import FittedResults
from lcformula.results.prediction import predict
from lcformula.summaries.document import Summary, SummaryDisplay

_HOW_TO_KEEP_ROWS = "Save the fit with to_json(path, data=True) to keep them."


class PortableResults(SummaryDisplay):
    """The estimates of a fit that was saved without its rows. It can predict for new rows.

    :func:`read_json` returns one where the covariates of ``prevalence_formula`` could have singled
    people out, and were therefore left out of the file. Residuals, further intervals and refits
    need the rows, which ``to_json(path, data=True)`` keeps.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The coefficients by name, their standard errors, and their z tests.
    shares : Series
        The share of each class among the rows that were fitted.
    prevalence : float
        The share of ``M==1``.
    m : Series
        With two classes, the chance of each field's top level in ``M==1``.
    u : Series
        The same in ``M==0``.
    llf, aic, bic, deviance, nobs, df_model, df_resid : float
        As in :class:`LatentClassResults`.

    Examples
    --------
    >>> import lcformula as lcf
    >>> study = lcf.Scenario(0.3, m=[0.9] * 4, u=[0.1] * 4).simulate(500)
    >>> study["age"] = 20 + study.index / 10
    >>> text = lcf.lca("1", study, prevalence_formula="age").fit().to_json()
    >>> saved = lcf.read_json(text)
    >>> saved.params.index[:2].tolist()
    ['logit(M==1)', 'logit(M==1):age']
    """

    def __init__(self, estimate: Estimate, content: Mapping[str, Any]):
        self._estimate, self._is_void = estimate, content["is_void"]
        self._tables = {name: _read_frame(table) for name, table in content["tables"].items()}
        summary = content["summary"]
        tables = {caption: _read_frame(table) for caption, table in summary["tables"]}
        self._summary = Summary(summary["title"], tables, summary["notes"])
        self._statistics: dict[str, Any] = {
            **content["statistics"],
            **dict(self._tables["coefficients"].items()),
            **dict(self._tables["agreement"].items()),
            "shares": pd.Series(estimate.shares, name="share").rename_axis("M"),
        }

    def __getattr__(self, name: str) -> Any:
        statistics = vars(self).get("_statistics", {})
        if name in statistics:
            return statistics[name]
        if hasattr(FittedResults, name):
            raise AttributeError(f"{name} needs the rows that were fitted. {_HOW_TO_KEEP_ROWS}")
        raise AttributeError(f"'PortableResults' object has no attribute {name!r}")

    def predict(self, exog: Any = None, which: str = "probability") -> Any:
        """Predict the class of each row, exactly as the fit that was saved would.

        Parameters
        ----------
        exog : DataFrame, Arrow table or path, optional
            The rows, with the model's fields and covariates. Leaving it out is an error here.
        which : {"probability", "score", "posterior", "class"}, default "probability"
            As in :meth:`LatentClassResults.predict`.

        Returns
        -------
        Series or DataFrame
            A value for each row, or for "posterior" a column for each class.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9] * 4, u=[0.1] * 4).simulate(500)
        >>> study["age"] = 20 + study.index / 10
        >>> res = lcf.lca("1", study, prevalence_formula="age").fit()
        >>> lcf.read_json(res.to_json()).predict(study).equals(res.predict(study))
        True
        """
        if exog is None:
            raise DataError(f"Give the rows to predict: the file has none. {_HOW_TO_KEEP_ROWS}")
        return predict(self._estimate, exog, which, has_second_class=not self._is_void)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the coefficients.

        Returns
        -------
        DataFrame
            A row and a column for each coefficient.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9] * 4, u=[0.1] * 4).simulate(500)
        >>> study["age"] = 20 + study.index / 10
        >>> text = lcf.lca("1", study, prevalence_formula="age").fit().to_json()
        >>> lcf.read_json(text).cov_params().shape
        (10, 10)
        """
        return self._tables["covariance"].copy()

    def summary(self) -> Summary:
        """Return the summary that the fit had when it was saved, with 95% intervals.

        Returns
        -------
        Summary
            The fit, the probabilities and the coefficients.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9] * 4, u=[0.1] * 4).simulate(500)
        >>> study["age"] = 20 + study.index / 10
        >>> text = lcf.lca("1", study, prevalence_formula="age").fit().to_json()
        >>> list(lcf.read_json(text).summary().tables)
        ['', 'Accuracy of each test', 'Coefficients']
        """
        return Summary(self._summary.title, self._summary.tables, self._summary.notes)


def _read_frame(content: Mapping[str, Any]) -> pd.DataFrame:
    """A table from pandas' "tight" form, in which JSON has null for NaN."""
    data = [[np.nan if cell is None else cell for cell in row] for row in content["data"]]
    return pd.DataFrame.from_dict({**content, "data": data}, orient="tight")
