"""The results that a fit returns, with their summary, report and saved form."""

from functools import wraps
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


# fit() returns a wrapper, for which help() shows this docstring and no list of members. So the
# docstring names every one.
class LatentClassResults(FittedResults):
    """A fitted latent class model.

    It comes from ``lca(...).fit()``, :func:`select`, :func:`read_json` and the ``fit`` of a
    linkage. Start with ``print(res.summary())``. The Notes list the methods and the properties.
    For a method's own page use ``help(res.accuracy)``, and for a property's
    ``help(lcf.LatentClassResults.entropy)``.

    Attributes
    ----------
    model : LatentClassModel
        The model that was fitted.
    params, bse, pvalues : Series
        The coefficients by name, their standard errors, and the p-values of their z tests. A fixed
        coefficient has the standard error 0, and one that the table does not determine has NaN.
    nobs : int or float
        The number of people or pairs, which is the sum of the counts.
    df_model, df_resid : int
        The number of free parameters, and the table's free cells less that number.
    converged : bool
        Whether the climb to the reported optimum converged.
    identified : bool
        False if other values of the parameters fit as well, or if one class would do for several.
    has_second_class : bool
        Whether the model has several classes, and they explain the table better than one does.
    notes : list of str
        What the fit warned of and, in a linkage, what it assumed.
    cov_type : str
        How the standard errors were found: as in ``fit``, or "dyadic" in a linkage.
    mle_settings : dict
        The ``optimizer``, ``starts``, ``mode``, ``maxiter`` and ``seed`` of the search.
    mle_retvals : dict
        ``converged``; the ``iterations``; whether enough starts have ``confirmed`` the best
        optimum; and the ``quadrature_error`` in the deviance under a random effect.
    path : DataFrame or None
        The steps of :func:`select`, if it made this fit.

    See Also
    --------
    lca : Build a model.
    compare : Set several fits side by side.
    lr_test : Test one fit against a larger one.

    Notes
    -----
    Names with parentheses are methods. A star marks those that need exactly two classes.

    The estimates::

        prevalence, shares      the share of M==1, and of every class
        probabilities()         every level's probability in every class, with intervals
        estimates()             probabilities by name, such as "sensitivity(pcr)"
        contrast()              the difference of two probabilities
        profile_interval()      the profile likelihood interval of one probability
        posterior()             draws from the Bayesian posterior
        modes, on_boundary      the optima found, and the parameters at a boundary

    Diagnostic tests::

        accuracy() *            sensitivity, specificity, predictive values, likelihood ratios
        group_prevalence()      the prevalence in each of the groups
        invariance()            whether each test works alike in all groups

    Classes, covariates and outcomes::

        entropy                 how well the classes are told apart
        classification_table()  how often the likeliest class is the true one
        odds_ratios()           the effects of covariates on the odds of each class
        get_margeff()           their average effects on the share of each class
        distal()                an outcome's mean or shares in each class

    Predictions and pairs of records::

        predict()               each row's probability, score or likeliest class
        get_prediction() *      each row's probability, with its interval
        m *, u *, weights() *   the chances of agreement in each class, and log2(m/u)
        explain() *             one pair's score, field by field
        decision_rule() *       thresholds for linking, reviewing and rejecting
        evaluate() *            ROC, precision, recall and calibration against labels
        population *            the pairs and matches before blocking
        simulate()              new rows drawn from the fit

    Goodness of fit::

        llf, aic, bic, adjusted_bic, deviance, deviance_pvalue, pearson_chi2
        gof_test()              a bootstrap test of the fit, for sparse tables
        dependence()            the pairs of fields whose association is left unexplained
        residuals()             observed against expected counts; also fittedvalues and resid

    The coefficients, as in statsmodels::

        tvalues, conf_int(), cov_params(), t_test(), wald_test(), wald_test_terms(),
        bootstrap(), covjac, covjhj, bsejac, bsejhj

    Output::

        summary(), summary2()   tables as text, HTML, LaTeX or CSV
        report()                an HTML page with plots; see also lcf.plots
        to_json()               a file that read_json opens in every later release
        save(), remove_data()   a pickle for this release alone, with or without the rows

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
    >>> res
    <LatentClassResults of 'zip:tel | M==1': deviance 2,956.77>
    >>> res.estimates(["prevalence", "m(zip)", "u(zip)"]).round(3)
                estimate  std_err  lower  upper  boundary
    prevalence     0.859    0.002  0.854  0.863     False
    m(zip)         0.508    0.001  0.506  0.510     False
    u(zip)         0.133    0.002  0.128  0.137     False
    """

    def summary(
        self, yname: Any = None, xname: Any = None, title: str | None = None, alpha: float = 0.05
    ) -> Summary:
        """Summarise the fit, the probabilities and the coefficients.

        Parameters
        ----------
        yname : str, optional
            Text to show in place of the formula.
        xname : list of str, optional
            A name to show for each coefficient.
        title : str, optional
            The title. By default it is "Latent class model".
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html()``, ``as_latex()`` and ``as_csv()``. It speaks of
            m, u and weights, or of sensitivity and specificity, by the ``about`` of :func:`lca`.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> print(res.summary())
        Latent class model
        ==================
        Formula             zip:tel | M==1
        Observations        590,128 in 32 patterns
        Prevalence [95%]    0.8588 [0.8543, 0.8633]
        Deviance            2,956.77 on 19 df, p < 0.001
        ...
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
        """Summarise the fit and the coefficients in statsmodels' second format.

        Parameters
        ----------
        yname : str, optional
            Text to show in place of the formula.
        xname : list of str, optional
            A name to show for each coefficient.
        title : str, optional
            The title. By default it is "Latent class model".
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        float_format : str, default "%.4f"
            The format of the numbers in the table of coefficients.

        Returns
        -------
        statsmodels.iolib.summary2.Summary
            Its ``tables`` are two DataFrames: the facts of the fit, and the coefficients.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.summary2().tables[1][["Coef.", "Std.Err."]].head(3).round(3)
                     Coef.  Std.Err.
        logit(M==1)  1.806     0.019
        zip | M==0  -1.879     0.022
        tel | M==0  -4.684     0.102
        """
        from statsmodels.iolib import summary2

        overview = self.summary(yname, alpha=alpha).tables[""]
        coefficients = summary2.summary_params(self, xname=xname, alpha=alpha, use_t=False)
        summary = summary2.Summary()
        summary.add_title(title or "Latent class model")
        summary.add_dict(dict(overview.iloc[:, 0]), ncols=1)
        summary.add_df(coefficients, float_format=float_format)
        return summary

    def report(
        self,
        path: FilePath | None = None,
        *,
        rule: DecisionRule | None = None,
        evaluation: Evaluation | None = None,
        title: str = "Latent class analysis",
    ) -> str:
        """Write the estimates, plots, checks of fit and methods as one self-contained HTML page.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write. By default the page is only returned.
        rule : DecisionRule, optional
            A rule from :meth:`decision_rule` to describe. By default a table of pairs gets the rule
            that links at probability 0.5, and a table of tests gets none.
        evaluation : Evaluation, optional
            A result of :meth:`evaluate` to include.
        title : str, default "Latent class analysis"
            The title of the page.

        Returns
        -------
        str
            The HTML.

        Raises
        ------
        DataError
            If ``path`` holds anything but an earlier output that nobody has edited.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> page = lcf.lca("1", study).fit().report("tests.html", title="Three tests")
        >>> "<title>Three tests</title>" in page
        True
        """
        # Importing matplotlib takes a third of a second, which a fit alone should not pay.
        from lcformula.reporting.fit_report import fit_report

        page = fit_report(self, rule, evaluation, title)
        return write_text(path, page, self.model.table.source_files)

    def to_json(self, path: FilePath | None = None, *, data: bool = False) -> str:
        """Save the fit as JSON, which :func:`read_json` opens in this and every later release.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write. By default the text is only returned.
        data : bool, default False
            Whether to write the fitted rows even if their covariates could single people out.

        Returns
        -------
        str
            The JSON.

        Raises
        ------
        DataError
            If ``path`` holds anything but an earlier output that nobody has edited.

        Notes
        -----
        The file holds column names, levels, coefficients and the counts of patterns, but no ids.
        With ``prevalence_formula``, each pattern has its covariates. If fewer than five people
        share any of them, or if most people would have a row to themselves, the patterns are left
        out unless ``data=True``. The file then opens as a :class:`PortableResults`, with the
        estimates, the summary and ``predict``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> text = res.to_json("model.json")
        >>> lcf.read_json("model.json")
        <LatentClassResults of 'zip:tel | M==1': deviance 2,956.77>
        """
        return write_text(path, to_json(self, data), self.model.table.source_files)

    def __repr__(self) -> str:
        return f"<LatentClassResults of {self.model.formula!r}: deviance {self.deviance:,.2f}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()


class LatentClassResultsWrapper(LikelihoodResultsWrapper):
    """The statsmodels wrapper, which gives the arrays of a fit their pandas labels.

    statsmodels' own wrappers of ``cov_params`` and ``conf_int`` label the result with the names of
    all parameters, which fails for a selection or a contrast. So this class has its own.
    """

    _wrap_attrs = wrapper.union_dicts(
        LikelihoodResultsWrapper._wrap_attrs,
        {"bsejac": "columns", "bsejhj": "columns", "covjac": "cov", "covjhj": "cov"},
    )

    @wraps(LatentClassResults.cov_params, assigned=["__doc__"])
    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        covariance = self._results.cov_params(*args, **kwargs)
        has_all_parameters = not args and set(kwargs) <= {"scale", "cov_p"}
        return self.model.data.wrap_output(covariance, "cov") if has_all_parameters else covariance

    @wraps(LatentClassResults.conf_int, assigned=["__doc__"])
    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> pd.DataFrame:
        intervals = pd.DataFrame(self._results.conf_int(alpha), index=self.model.exog_names)
        return intervals.iloc[self._results._parameter_positions(cols)]

    def __repr__(self) -> str:
        return repr(self._results)
