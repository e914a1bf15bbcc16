"""statsmodels' inherited methods, made right for counted rows and for boundaries."""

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
from lcformula.inference.survey import clustered


class CountedResults(GenericLikelihoodModelResults):
    """Likelihood results for a table of counts.

    Parameters that the table does not determine have NaN standard errors. Tests of the others,
    and of determined combinations, work as usual.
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
        for option in cov_kwds or {}:
            check_choice(
                "cov_kwds", option, ("groups", "strata") if cov_type == "cluster" else ("nrep",)
            )
        if cov_type == "nonrobust" and estimate.table.squared_weights is not None:
            cov_type = "HC0"
        # The parent's __init__ takes the number of rows for the number of observations.
        LikelihoodModelResults.__init__(self, model, estimate.params)
        self.estimate, self.endog, self.exog = estimate, model.endog, None
        self.nobs = int(model.nobs) if float(model.nobs).is_integer() else model.nobs
        self.df_model, self.df_resid = model.df_model, model.df_resid
        self.cov_type, self.cov_kwds = cov_type, dict(cov_kwds or {})
        self._observed, self._seed = observed_covariance(estimate), seed
        if is_void:
            self.covariance = self._observed = self._observed.void()
        elif cov_type == "HC0":
            self.covariance = sandwich(estimate, self._observed)
        elif cov_type == "cluster":
            columns = {option: model.column(given) for option, given in self.cov_kwds.items()}
            self.covariance = clustered(estimate, self._observed, **columns)
        elif cov_type == "bootstrap":
            self.covariance = bootstrap_covariance(self._replicates(), self._observed)
        else:
            self.covariance = self._observed
        self.normalized_cov_params = self._whole(self.covariance)

    def _replicates(self) -> Array:
        """The parameters behind a bootstrap covariance. A saved fit draws the same ones again."""
        if "_drawn" not in vars(self):
            self._drawn = self.bootstrap(self.cov_kwds.setdefault("nrep", 500), seed=self._seed)[2]
        return self._drawn

    def _restore_covariance(
        self, cov_type: str, cov_kwds: Mapping[str, Any], matrix: Array
    ) -> None:
        self.cov_type, self.cov_kwds = cov_type, dict(cov_kwds)
        self.covariance = replace(self._observed, matrix=matrix)
        self.normalized_cov_params = self._whole(self.covariance)

    def _whole(self, covariance: Covariance) -> Array:
        return covariance.of(np.eye(len(self.params)))

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return self.estimate.llf - self.estimate.likelihood.of_groups

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return int(self.df_model)

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.df_model

    @property
    def bic(self) -> float:
        return -2 * self.llf + math.log(self.nobs) * self.df_model

    @property
    def tvalues(self) -> Array:
        """z statistics; NaN for fixed and undetermined parameters."""
        return self.params / np.where(self.bse > 1e-7, self.bse, np.nan)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """As in statsmodels, except that a NaN spreads only to contrasts that are undetermined."""
        if r_matrix is None or cov_p is not None or column is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        others = None if other is None else np.atleast_2d(other).T
        return self.covariance.of(np.atleast_2d(r_matrix).T, others) * (scale or 1)

    def _constraint(self, hypothesis: Any) -> Any:
        """patsy reads names such as ``zip:tel | M==1`` whichever formula engine is active."""
        texts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
        if not isinstance(hypothesis, dict) and not (
            isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)
        ):
            return hypothesis
        try:
            constraint = patsy.DesignInfo(self.model.exog_names).linear_constraint(hypothesis)
        except (patsy.PatsyError, ValueError) as error:
            raise DataError(f"{error}\nThe parameters' names are in params.index.") from None
        return constraint.coefs, constraint.constants.ravel()

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """z tests of linear hypotheses, such as ``"zip:tel | M==1 = 0"``."""
        return super().t_test(self._constraint(r_matrix), cov_p, use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """A joint chi-square test of linear hypotheses."""
        if use_f:
            self.f_test()
        try:
            constraint = self._constraint(r_matrix)
            return super().wald_test(constraint, cov_p, invcov, False, df_constraints, scalar)
        except ValueError as error:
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
        """A Wald test that all coefficients of a term are 0, for each term."""
        terms = np.array([p.term_name for p in self.estimate.structure.parameters])
        chosen = {term: terms == term for term in terms.tolist()}
        chosen = {term: own for term, own in chosen.items() if own.sum() > skip_single}
        chosen |= {part: np.char.find(terms, part) >= 0 for part in combine_terms or ()}
        hypotheses = [(term, np.eye(len(terms))[own]) for term, own in chosen.items()]
        rows = {}
        for term, hypothesis in [*hypotheses, *(extra_constraints or ())]:
            if term in chosen and not (np.diag(self.cov_params(hypothesis)) > 1e-14).all():
                rows[term] = [np.nan, np.nan, len(hypothesis)]
            else:
                test = self.wald_test(hypothesis)
                rows[term] = [test.statistic, float(test.pvalue), int(test.df_denom)]
        columns = ["statistic", "pvalue", "df_constraint"]
        table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        return WaldTestResults(None, "chi2", None, table=table)

    @cached_property
    def covjac(self) -> Array:
        """The covariance from the outer product of the pairs' scores."""
        variances, directions = np.linalg.eigh(self._observed.matrix)
        firm = directions[:, variances > 1e-13 * variances.max()]
        inner = np.linalg.pinv(firm.T @ row_information(self.estimate) @ firm, hermitian=True)
        return self._whole(replace(self._observed, matrix=firm @ inner @ firm.T))

    @cached_property
    def covjhj(self) -> Array:
        """The sandwich covariance, HC0."""
        return self._whole(sandwich(self.estimate, self._observed))

    def bootstrap(
        self, nrep: int = 100, *, seed: int | None = 0, rng: Any = None, store: bool = True
    ) -> tuple[Array, Array, Array]:
        """Resample the pairs and refit. As in statsmodels, ``rng`` can stand for ``seed``.

        Returns
        -------
        mean, std, results
            Of the parameters; ``results`` has a row for each replicate.
        """
        draws = bootstrap_params(
            self.estimate, self._observed, nrep, np.random.default_rng(seed if rng is None else rng)
        )
        if store:
            self.bootstrap_results = draws
        return draws.mean(axis=0), draws.std(axis=0, ddof=1), draws

    def remove_data(self) -> None:
        """Forget the rows that were given. Nearly all methods need only the pattern counts."""
        table = replace(
            self.model.table, source_index=None, source_pattern=None, source_counts=None
        )
        self.model = self.model._on(table, self.model.description)
        self.model._source = None
        self.estimate = Estimate(self.model.objective, self.params)
        self.__dict__.pop("_probabilities", None)

    def conf_int(self, alpha: float = 0.05, cols: Any = None) -> Array:
        """Wald intervals of the coefficients, or of those with these names or numbers."""
        return super().conf_int(alpha)[self._places(cols)]

    def _places(self, cols: Any) -> list[int]:
        names = self.model.exog_names
        wanted = range(len(names)) if cols is None else [cols] if np.ndim(cols) == 0 else cols
        for name in (name for name in wanted if isinstance(name, str)):
            check_choice("cols", name, names)
        return [names.index(name) if isinstance(name, str) else name for name in wanted]

    def f_test(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("There is no residual variance for an F test. Use wald_test().")

    def t_test_pairwise(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Write the contrasts out for t_test().")

    def get_nlfun(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("probabilities() and accuracy() give intervals.")
