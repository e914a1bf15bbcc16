"""The results that a fit returns, with their summary, report and saved form."""

from typing import Any

import pandas as pd
from statsmodels.base import wrapper
from statsmodels.base.model import LikelihoodResultsWrapper

from lcformula._typing import FilePath
from lcformula.decision.rule import DecisionRule
from lcformula.diagnostics.evaluation import Evaluation
from lcformula.files.writing import write_text
from lcformula.results.fitted import FittedResults
from lcformula.results.summary import summarise
from lcformula.saving import to_json
from lcformula.summaries.document import Summary


class LatentClassResults(FittedResults):
    """A fitted latent class model.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
    llf, aic, bic, nobs, df_model, df_resid
        ``nobs`` counts pairs; ``df_resid`` is the table's free cells less the parameters.
    converged, identified, has_second_class : bool
    notes : list of str
        What the fit warned of, and what it assumed.
    path : DataFrame or None
        The steps of :func:`select`, if it made this fit.
    """

    def summary(
        self, yname: Any = None, xname: Any = None, title: str | None = None, alpha: float = 0.05
    ) -> Summary:
        """Prevalence, m, u, weights and fit, then the coefficients.

        ``xname`` renames the coefficients and ``yname`` the formula, as in statsmodels.
        """
        return summarise(self, yname, xname, title, alpha)

    def summary2(
        self,
        yname: Any = None,
        xname: Any = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> Any:
        """The fit and the coefficients, as a statsmodels ``summary2.Summary``."""
        from statsmodels.iolib import summary2

        summary = summary2.Summary()
        summary.add_title(title or "Latent class model")
        summary.add_dict(dict(self.summary(yname, alpha=alpha).tables[""].iloc[:, 0]), ncols=1)
        summary.add_df(
            summary2.summary_params(self, xname=xname, alpha=alpha, use_t=False),
            float_format=float_format,
        )
        return summary

    def report(
        self,
        path: FilePath | None = None,
        *,
        rule: DecisionRule | None = None,
        evaluation: Evaluation | None = None,
        title: str = "Latent class analysis",
    ) -> str:
        """One self-contained HTML page. It is returned, and written to ``path`` if one is given."""
        # Importing matplotlib takes a third of a second, which a fit alone should not pay.
        from lcformula.reporting.fit_report import fit_report

        page = fit_report(self, rule, evaluation, title)
        return write_text(path, page, self.model.table.source_files)

    def to_json(self, path: FilePath | None = None) -> str:
        """The fit as JSON for :func:`read_json`, also written to ``path`` if one is given."""
        return write_text(path, to_json(self), self.model.table.source_files)

    def __repr__(self) -> str:
        return f"<LatentClassResults of {self.model.formula!r}: deviance {self.deviance:,.2f}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class LatentClassResultsWrapper(LikelihoodResultsWrapper):
    """Labels the arrays of :class:`LatentClassResults`."""

    _wrap_attrs = wrapper.union_dicts(
        LikelihoodResultsWrapper._wrap_attrs,
        {"bsejac": "columns", "bsejhj": "columns", "covjac": "cov", "covjhj": "cov"},
    )

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        covariance = self._results.cov_params(*args, **kwargs)
        is_whole = not args and set(kwargs) <= {"scale", "cov_p"}
        return self.model.data.wrap_output(covariance, "cov") if is_whole else covariance

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> pd.DataFrame:
        whole = pd.DataFrame(self._results.conf_int(alpha), index=self.model.exog_names)
        return whole.iloc[self._results._places(cols)]

    def __repr__(self) -> str:
        return repr(self._results)
