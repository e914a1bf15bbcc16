"""The members that statsmodels' results have, adapted to counted rows and to boundaries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults
from statsmodels.stats.contrast import WaldTestResults

from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.exceptions import DataError, check_choice
from lcformula.inference.bootstrap import bootstrap_covariance, bootstrap_params
from lcformula.inference.covariance import (
    Covariance,
    observed_covariance,
    row_information,
    sandwich,
)
from lcformula.inference.survey import cluster_covariance

# A fixed coefficient has no variance but for rounding error, which stays below these.
FIXED_STD_ERR, _FIXED_VARIANCE = 1e-7, 1e-14
# An eigenvalue below this share of the largest is rounding error in a flat or fixed direction.
_RANK_TOLERANCE = 1e-13
# More replicates would steady the percentiles at the ends of an interval, but each costs a refit.
_COVARIANCE_REPLICATES = 500


def without_row_values(cov_kwds: Mapping[str, Any]) -> dict[str, Any]:
    """The options without clusters and strata that were given row by row, and may be personal."""
    return {
        option: value if np.isscalar(value) else "(given)" for option, value in cov_kwds.items()
    }


class CountedResults(GenericLikelihoodModelResults):
    """Likelihood results for a table of counts: the coefficients, their covariance and tests.

    Parameters that the table does not determine have NaN standard errors. Tests of the others,
    and of determined combinations, work as usual. If the fit ``is_void``, nothing is determined.
    """

    model: Any

    def __init__(
        self,
        model: Any,
        estimate: Estimate,
        cov_type: str,
        cov_kwds: Mapping[str, Any] | None,
        seed: int | None,
        is_void: bool,
    ):
        check_choice("cov_type", cov_type, ("nonrobust", "HC0", "cluster", "bootstrap"))
        if cov_type != "cluster" and {"groups", "strata"} & set(cov_kwds or ()):
            raise DataError('Groups and strata in cov_kwds need cov_type="cluster".')
        known_options = ("groups", "strata") if cov_type == "cluster" else ("nrep",)
        for option in cov_kwds or {}:
            check_choice("cov_kwds", option, known_options)
        if cov_type == "nonrobust" and estimate.table.squared_weights is not None:
            cov_type = "HC0"
        # The parent's __init__ is passed over, since it would count patterns as observations.
        LikelihoodModelResults.__init__(self, model, estimate.params)
        self.estimate, self.endog, self.exog = estimate, model.endog, None
        self.nobs = int(model.nobs) if float(model.nobs).is_integer() else model.nobs
        self.df_model, self.df_resid = model.df_model, model.df_resid
        self.cov_type, self.cov_kwds = cov_type, dict(cov_kwds or {})
        self._seed, self._is_void = seed, is_void
        self._replicate_params: Array | None = None
        self._observed_covariance = observed_covariance(estimate)
        if is_void:
            self.covariance = self._observed_covariance = (
                self._observed_covariance.all_undetermined()
            )
        else:
            self.covariance = self._requested_covariance()
        self.normalized_cov_params = self._cov_params_from(self.covariance)

    def _requested_covariance(self) -> Covariance:
        """The covariance that ``cov_type`` and ``cov_kwds`` ask for."""
        observed = self._observed_covariance
        if self.cov_type == "HC0":
            return sandwich(self.estimate, observed)
        if self.cov_type == "cluster":
            columns = {option: self.model.column(value) for option, value in self.cov_kwds.items()}
            return cluster_covariance(self.estimate, observed, **columns)
        if self.cov_type == "bootstrap":
            return bootstrap_covariance(self._replicates(), observed)
        return observed

    def _replicates(self) -> Array:
        """The (replicates, parameters) estimates behind a bootstrap covariance.

        A model file does not hold them, so a fit that was read back draws them again from its seed.
        """
        if self._replicate_params is None:
            nrep = self.cov_kwds.setdefault("nrep", _COVARIANCE_REPLICATES)
            _, _, self._replicate_params = self.bootstrap(nrep, seed=self._seed)
        return self._replicate_params

    def _adopt_covariance(self, cov_type: str, cov_kwds: Mapping[str, Any], matrix: Array) -> None:
        """Adopt a covariance matrix from elsewhere: a model file, or a linkage's own sandwich."""
        self.cov_type, self.cov_kwds = cov_type, dict(cov_kwds)
        self.covariance = replace(self._observed_covariance, matrix=matrix)
        self.normalized_cov_params = self._cov_params_from(self.covariance)

    def _cov_params_from(self, covariance: Covariance) -> Array:
        """The (parameters, parameters) matrix, with NaN for the undetermined parameters."""
        return covariance.propagate(np.eye(len(self.params)))

    @property
    def _is_weighted_or_clustered(self) -> bool:
        """Whether the counts are not multinomial, so that no likelihood ratio is chi-square."""
        return self.model.table.is_weighted or self.cov_type == "cluster"

    def _refuse_clusters(self, method: str) -> None:
        if self.cov_type == "cluster":
            raise DataError(
                f"{method} draws independent rows, so it would be wrong for clustered ones. "
                "The fit's standard errors and wald_test() allow for the clusters."
            )

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimate.

        It has no multinomial coefficient and no priors. With ``groups`` it is conditional on their
        sizes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.llf, 1)
        -1220188.7
        """
        return self.estimate.llf - self.estimate.likelihood.group_sizes_llf

    @property
    def aic(self) -> float:
        """Akaike's information criterion, ``-2 * llf + 2 * df_model``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.aic, 1)
        2440401.5
        """
        return -2 * self.llf + 2 * self.df_model

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, ``-2 * llf + log(nobs) * df_model``.

        ``nobs`` counts people or pairs, however few patterns they have.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.bic, 1)
        2440536.9
        """
        return -2 * self.llf + math.log(self.nobs) * self.df_model

    @property
    def tvalues(self) -> Array:
        """The z statistic of each coefficient, as a Series by name.

        It is NaN for a coefficient that is fixed or undetermined.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> print(res.tvalues["zip:tel | M==1"].round(1))
        239.2
        """
        return self.params / np.where(self.bse > FIXED_STD_ERR, self.bse, np.nan)

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> Array:
        """Compute Wald intervals of the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        cols : str, int or list of them, optional
            The names or positions of the coefficients. By default all are given.

        Returns
        -------
        DataFrame
            A row for each coefficient, with the lower limit in column 0 and the upper in column 1.

        See Also
        --------
        estimates : Intervals of probabilities, which also hold in small samples.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.conf_int(cols=["logit(M==1)", "zip:tel | M==1"]).round(2)
                           0     1
        logit(M==1)     1.77  1.84
        zip:tel | M==1  2.11  2.14
        """
        return super().conf_int(alpha)[self._parameter_positions(cols)]

    def _parameter_positions(self, cols: Any) -> list[int]:
        """The positions in ``params`` of one or several names or positions, or of all for None."""
        names = self.model.exog_names
        if cols is None:
            return list(range(len(names)))
        positions = []
        for name_or_position in [cols] if np.ndim(cols) == 0 else cols:
            if isinstance(name_or_position, str):
                check_choice("cols", name_or_position, names)
                positions.append(names.index(name_or_position))
            else:
                positions.append(name_or_position)
        return positions

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Compute the covariance of the coefficients, or of linear combinations of them.

        Undetermined coefficients have NaN. A combination has NaN only if it is itself undetermined.

        Parameters
        ----------
        r_matrix : array_like, optional
            A row for each combination, and a column for each coefficient.
        column : int or list of int, optional
            In place of ``r_matrix``, the positions of some coefficients.
        scale : float, optional
            A factor by which to multiply the fit's covariance.
        cov_p : ndarray, optional
            A covariance of the coefficients to use in place of the fit's.
        other : array_like, optional
            A second matrix like ``r_matrix``, for the covariances between the two sets.

        Returns
        -------
        DataFrame or ndarray
            The whole matrix, labelled by the coefficients' names; or an array, if ``r_matrix`` or
            ``column`` is given.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> names = ["logit(M==1)", "tel | M==0"]
        >>> res.cov_params().loc[names, names].round(4)
                     logit(M==1)  tel | M==0
        logit(M==1)       0.0004     -0.0005
        tel | M==0       -0.0005      0.0104
        """
        if r_matrix is None or cov_p is not None or column is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        other_gradients = None if other is None else np.atleast_2d(other).T
        return self.covariance.propagate(np.atleast_2d(r_matrix).T, other_gradients) * (scale or 1)

    @cached_property
    def covjac(self) -> Array:
        """The covariance of the coefficients from the outer product of the observations' scores.

        It is a DataFrame with the coefficients' names on both axes. ``bsejac`` has its standard
        errors.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> print(round(res.covjac.loc["logit(M==1)", "logit(M==1)"] ** 0.5, 3))
        0.017
        """
        variances, directions = np.linalg.eigh(self._observed_covariance.matrix)
        basis = directions[:, variances > _RANK_TOLERANCE * variances.max()]
        inverse = np.linalg.pinv(basis.T @ row_information(self.estimate) @ basis, hermitian=True)
        covariance = replace(self._observed_covariance, matrix=basis @ inverse @ basis.T)
        return self._cov_params_from(covariance)

    @cached_property
    def covjhj(self) -> Array:
        """The sandwich covariance of the coefficients (HC0), whatever the fit's ``cov_type``.

        It is a DataFrame with the coefficients' names on both axes. ``bsejhj`` has its standard
        errors.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> print(round(res.covjhj.loc["logit(M==1)", "logit(M==1)"] ** 0.5, 3))
        0.022
        """
        return self._cov_params_from(sandwich(self.estimate, self._observed_covariance))

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test linear hypotheses about the coefficients one by one, with z tests.

        Parameters
        ----------
        r_matrix : str, list of str, array_like or tuple
            Equations in the names of ``params``, such as ``"zip:tel | M==1 = 0"``. Or a matrix R
            for ``R @ params = 0``, or a tuple (R, q) for ``R @ params = q``.
        cov_p : ndarray, optional
            A covariance of the coefficients to use in place of the fit's.
        use_t : bool, optional
            If True, use Student's t on ``df_resid``. That counts cells and not observations, so
            the default, the normal distribution, is nearly always the right one.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With each hypothesis' ``effect``, ``sd``, ``tvalue``, ``pvalue`` and ``conf_int()``.

        See Also
        --------
        contrast : The difference of two probabilities.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> test = res.t_test("zip | M==1 - zip | M==0 = 0")
        >>> round(test.effect.item(), 2), round(test.sd.item(), 2)
        (1.4, 0.02)
        """
        return super().t_test(self._read_hypothesis(r_matrix), cov_p, use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """Test linear hypotheses about the coefficients jointly, with a chi-square test.

        Unlike a likelihood-ratio test, it holds under survey weights and clusters.

        Parameters
        ----------
        r_matrix : str, list of str, array_like or tuple
            Equations in the names of ``params``, as a list or separated by commas. Or a matrix R
            for ``R @ params = 0``, or a tuple (R, q) for ``R @ params = q``.
        cov_p : ndarray, optional
            A covariance of the coefficients to use in place of the fit's.
        invcov : ndarray, optional
            The inverse covariance of ``R @ params``, to use in place of the computed one.
        use_f : bool, optional
            True is refused, since the model has no residual variance for an F test.
        df_constraints : int, optional
            The degrees of freedom. By default they are the rank of the hypotheses.
        scalar : bool, default True
            Whether the statistic is a number, and not an array of one.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With the ``statistic``, its ``pvalue``, and its degrees of freedom in ``df_denom``.

        Raises
        ------
        DataError
            If a hypothesis names no coefficient, or involves one that has no standard error.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.8] * 5, u=[0.1] * 5).simulate(2000)
        >>> res = lcf.lca("y1:y2 | M", study).fit()
        >>> test = res.wald_test("y1:y2 | M==0 = 0, y1:y2 | M==1 = 0")
        >>> print(f"{test.statistic:.2f}, p = {test.pvalue:.2f}")
        0.06, p = 0.97
        """
        if use_f:
            self.f_test()
        hypothesis = self._read_hypothesis(r_matrix)
        try:
            return super().wald_test(hypothesis, cov_p, invcov, False, df_constraints, scalar)
        except ValueError as error:
            # statsmodels calls a NaN in the covariance of the hypotheses "non-normal".
            if "non-normal" not in str(error):
                raise
            message = "The hypothesis involves a parameter without a standard error. Use lr_test."
            raise DataError(message) from None

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test for each term that all of its coefficients are 0.

        Parameters
        ----------
        skip_single : bool, default False
            Whether to leave out the terms that have only one coefficient.
        extra_constraints : list of tuple, optional
            Further tests, each a name and a hypothesis as for :meth:`wald_test`.
        combine_terms : list of str, optional
            For each string, one further test of all the terms whose names contain it.
        scalar : bool, default True
            Accepted as in statsmodels. The statistics are always numbers.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its ``table`` has a row for each term, with the chi-square ``statistic``, its ``pvalue``
            and ``df_constraint``. A term with a fixed or undetermined coefficient has NaN.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.8] * 5, u=[0.1] * 5).simulate(2000)
        >>> res = lcf.lca("y1:y2 | M", study).fit()
        >>> tests = res.wald_test_terms(combine_terms=["y1:y2"]).table
        >>> tests.filter(like="y1:y2", axis=0).round(2)
                      statistic  pvalue  df_constraint
        y1:y2 | M==0       0.01    0.91              1
        y1:y2 | M==1       0.04    0.84              1
        y1:y2              0.06    0.97              2
        """
        term_of_parameter = np.array(
            [parameter.term_name for parameter in self.estimate.structure.parameters]
        )
        masks = {term: term_of_parameter == term for term in term_of_parameter.tolist()}
        if skip_single:
            masks = {term: mask for term, mask in masks.items() if mask.sum() > 1}
        for text in combine_terms or ():
            masks[text] = np.char.find(term_of_parameter, text) >= 0

        rows = {}
        for term, mask in masks.items():
            r_matrix = np.eye(len(mask))[mask]
            is_testable = (np.diag(self.cov_params(r_matrix)) > _FIXED_VARIANCE).all()
            rows[term] = (
                self._wald_row(r_matrix) if is_testable else [np.nan, np.nan, len(r_matrix)]
            )
        for name, hypothesis in extra_constraints or ():
            rows[name] = self._wald_row(hypothesis)
        columns = ["statistic", "pvalue", "df_constraint"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        return WaldTestResults(None, "chi2", None, table=table)

    def _wald_row(self, hypothesis: Any) -> list[float]:
        """The statistic, p-value and degrees of freedom of a joint test."""
        test = self.wald_test(hypothesis)
        return [test.statistic, float(test.pvalue), int(test.df_denom)]

    def _read_hypothesis(self, hypothesis: Any) -> Any:
        """Turn a hypothesis that names coefficients into (R, q), and pass any other through.

        patsy reads names such as ``zip:tel | M==1``, whichever formula engine statsmodels is using.
        """
        is_list_of_text = isinstance(hypothesis, list | tuple) and all(
            isinstance(equation, str) for equation in hypothesis
        )
        if not (isinstance(hypothesis, str | dict) or is_list_of_text):
            return hypothesis
        try:
            constraint = patsy.DesignInfo(self.model.exog_names).linear_constraint(hypothesis)
        except (patsy.PatsyError, ValueError) as error:
            raise DataError(f"{error}\nThe parameters' names are in params.index.") from None
        return constraint.coefs, constraint.constants.ravel()

    def bootstrap(
        self, nrep: int = 100, *, seed: int | None = 0, rng: Any = None, store: bool = True
    ) -> tuple[Array, Array, Array]:
        """Resample the observations, and refit the coefficients from the estimate.

        The fit's standard errors do not change; for that, use ``fit(cov_type="bootstrap")``.

        Parameters
        ----------
        nrep : int, default 100
            The number of replicates. Any whose refit fails are left out, with a warning.
        seed : int or None, default 0
            The seed of the random draws. None gives other draws each time.
        rng : int or numpy.random.Generator, optional
            The name that statsmodels has for the seed. If given, it is used in place of ``seed``.
        store : bool, default True
            Whether to keep the replicates in the attribute ``bootstrap_results``.

        Returns
        -------
        mean : ndarray
            The mean of each coefficient over the replicates.
        std : ndarray
            The standard deviation of each.
        results : ndarray
            A row for each replicate, and a column for each coefficient.

        Raises
        ------
        DataError
            If the fit has survey weights or clusters.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> mean, std, replicates = res.bootstrap(200)
        >>> replicates.shape
        (200, 12)
        >>> print(std[0].round(2), res.bse.iloc[0].round(2))
        0.02 0.02
        """
        self._refuse_clusters("bootstrap()")
        generator = np.random.default_rng(seed if rng is None else rng)
        replicates = bootstrap_params(self.estimate, self._observed_covariance, nrep, generator)
        if store:
            self.bootstrap_results = replicates
        return replicates.mean(axis=0), replicates.std(axis=0, ddof=1), replicates

    def remove_data(self) -> None:
        """Forget the rows that were given, and keep only the counts of their patterns.

        This makes a pickle small. Afterwards :meth:`distal` cannot be used, and :meth:`predict`
        without data has a row for each distinct pattern.

        Examples
        --------
        >>> import lcformula as lcf
        >>> study = lcf.Scenario(0.3, m=[0.9, 0.8, 0.7], u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.remove_data()
        >>> len(res.predict()), len(res.predict(study))
        (8, 1000)
        """
        table = replace(
            self.model.table, source_index=None, source_pattern=None, source_counts=None
        )
        self.model = self.model._with_table(table, self.model.description)
        self.model._given_table = None
        self.estimate = Estimate(self.model.objective, self.params)
        self.cov_kwds = without_row_values(self.cov_kwds)
        # These caches hold the old estimate, and through it the rows.
        for cache in ("_probabilities", "_estimate_for_residuals"):
            self.__dict__.pop(cache, None)

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters, to which statsmodels would add one for a constant.

        :meta private:
        """
        return int(self.df_model)

    def f_test(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse, since the model has no residual variance.

        :meta private:
        """
        raise NotImplementedError("There is no residual variance for an F test. Use wald_test().")

    def t_test_pairwise(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse, since statsmodels' version needs the design of a regression formula.

        :meta private:
        """
        raise NotImplementedError("Write the contrasts out for t_test().")

    def get_nlfun(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse, and name the methods that give intervals for functions of the parameters.

        :meta private:
        """
        raise NotImplementedError("probabilities() and accuracy() give intervals.")
