"""A table of estimates that also has statsmodels' ``summary_frame`` and ``summary``."""

from collections.abc import Callable
from typing import ClassVar

import pandas as pd

from lcformula.summaries.document import Summary


class Estimates(pd.DataFrame):
    """A DataFrame of estimates and intervals, which can recompute them at another confidence.

    :meth:`LatentClassResults.get_prediction` and :meth:`LatentClassResults.get_margeff` return
    one, so that code written for statsmodels can go on to call :meth:`summary_frame`. Any table
    derived from it is a plain DataFrame.

    Attributes
    ----------
    estimate, std_err : Series
        The columns of the estimates and of their standard errors.
    lower, upper : Series
        The columns of the intervals' limits.

    Examples
    --------
    >>> import lcformula as lcf
    >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
    >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
    >>> res = lcf.lca("1", study).fit()
    >>> res.get_prediction({"pcr": [1, 0], "elisa": [0, 1], "rapid": [0, 1]}).round(2)
       estimate  std_err  lower  upper
    0      0.38     0.12   0.18   0.63
    1      0.54     0.15   0.27   0.79
    """

    # pandas must treat _table_at as an attribute and not a column, and pass it to no other table.
    _metadata: ClassVar[list[str]] = []
    _internal_names: ClassVar[list[str]] = [*pd.DataFrame._internal_names, "_table_at"]
    _internal_names_set: ClassVar[set[str]] = set(_internal_names)

    def summary_frame(self, alpha: float | None = None) -> pd.DataFrame:
        """Return the table as a plain DataFrame.

        Parameters
        ----------
        alpha : float, optional
            If given, the intervals are recomputed at the confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            With the same index and columns.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> prediction = res.get_prediction({"pcr": 1, "elisa": 0, "rapid": 0})
        >>> prediction.summary_frame(alpha=0.2).round(2)
           estimate  std_err  lower  upper
        0      0.38     0.12   0.24   0.55
        """
        return pd.DataFrame(self) if alpha is None else self._table_at(alpha)

    def summary(self, alpha: float | None = None) -> Summary:
        """Format the table for printing or export.

        Parameters
        ----------
        alpha : float, optional
            If given, the intervals are recomputed at the confidence ``1 - alpha``.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html()``, ``as_latex()`` and ``as_csv()``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> print(res.get_prediction({"pcr": 1, "elisa": 0, "rapid": 0}).summary())
        Estimates
        =========
        estimate  std_err   lower   upper
        ---------------------------------
          0.3838   0.1230  0.1835  0.6332
        """
        return Summary("Estimates", {"": self.summary_frame(alpha)})


def estimates_at(table_at: Callable[[float], pd.DataFrame], alpha: float) -> Estimates:
    """The table ``table_at(alpha)``, which keeps the function in order to serve any other alpha."""
    estimates = Estimates(table_at(alpha))
    estimates._table_at = table_at
    return estimates
