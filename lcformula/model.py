"""The statsmodels model."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from lcformula import limits
from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import read_fixed
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.priors import checked_shapes
from lcformula.estimation.search import Search
from lcformula.estimation.stated import stated_params
from lcformula.estimation.structure import build_structure
from lcformula.exceptions import (
    DataError,
    IdentificationError,
    check_choice,
    check_count,
    suggestion,
    warn,
)
from lcformula.formula.description import Formula, describe
from lcformula.formula.expansion import find_column
from lcformula.inference.checks import choose
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper
from lcformula.patterns.counts import Labels
from lcformula.patterns.given_table import GivenTable
from lcformula.patterns.table import PatternTable
from lcformula.results.prediction import predict
from lcformula.summaries.design_matrix import design_matrix


class LatentClassModel(GenericLikelihoodModel):
    """A latent class model for agreement patterns or test results.

    Build one with :meth:`from_formula`, for which :func:`lca` is short.

    Parameters
    ----------
    table : PatternTable
        Distinct patterns and their counts.
    formula : Formula
        The dependence within the classes.
    fixed : dict, optional
        Parameters and probabilities to hold at a value.
    penalty : Penalty, optional
        Priors.
    equal : list of lists of str, optional
        Parameters and probabilities to hold equal.

    Notes
    -----
    An observation, as in ``endog``, ``loglikeobs`` and ``score_obs``, is a distinct pattern,
    weighted by its count in ``freq_weights``. ``nobs`` is the sum of the counts.

    References
    ----------
    Xu, H., Li, X., Shen, C., Hui, S. L. and Grannis, S. (2019). Incorporating conditional
    dependence in latent class models for probabilistic record linkage: does it matter?
    Annals of Applied Statistics. doi:10.1214/19-AOAS1256.
    """

    def __init__(
        self,
        table: PatternTable,
        formula: Formula,
        fixed: Mapping[str, float] | None = None,
        penalty: Penalty | None = None,
        equal: Any = None,
    ):
        if table.labelled is not None and formula.classes != 2:
            raise DataError("labels= needs two classes.")
        self.table, self.description = table, formula
        self.formula, self.classes = formula.text, formula.classes
        covariates = [] if table.design is None else list(table.design.columns[1:])
        self.structure = build_structure(formula, table.fields, covariates)
        self.likelihood = Likelihood(self.structure, table)
        held = read_fixed(fixed, self.structure, table.codes[table.counts > 0], equal)
        self.objective = Objective(self.likelihood, held, penalty)
        self.nparams = len(self.structure.parameters)
        self._source: GivenTable | None = None
        self.nobs, self.freq_weights = table.nobs, table.counts
        super().__init__(pd.DataFrame(table.codes, index=table.index, columns=table.names))
        self.data.xnames, self.data.ynames = self.structure.names, formula.text

    def initialize(self) -> None:
        """Count the degrees of freedom."""
        self.df_model = self.nparams
        if self.objective.fixed:
            anywhere = np.random.default_rng(0).normal(0, 0.3, (1, self.nparams))
            point = self.objective.feasible(anywhere)[0]
            if self.objective.violation(point) > 1e-3:
                raise DataError(
                    "The values in fixed= contradict each other: no model has them all."
                )
            self.df_model = self.objective.free_directions(point).shape[1]
        self.df_resid = max(self.table.free_counts - self.df_model, 0)
        self.df_model -= self._given_shares

    @property
    def _given_shares(self) -> int:
        """The sizes of the groups are in the table, but are no parameters of the study."""
        return sum(field.size - 1 for field in self.table.fields if field.is_group)

    def _identifiable(self) -> "LatentClassModel":
        """The model, unless it has more parameters than the table can identify."""
        available = self.table.identifying_counts - self._given_shares
        if self.df_model > available and not self.objective.beta:
            raise IdentificationError(
                f"The model has {self.df_model} parameters, but a table of these "
                f"{len(self.table.fields) - bool(self._given_shares)} fields can identify at most "
                f"{available}. Use fewer classes or terms, or add fields, labels, covariates, "
                "fixed values or priors."
            )
        return self

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        freq_weights: Any = None,
        fields: Sequence[str] | None = None,
        missing: str = "marginalize",
        blocked_on: Sequence[Sequence[str]] | None = None,
        labels: Labels | None = None,
        label_weights: Any = None,
        classes: int = 2,
        prevalence_formula: str | None = None,
        groups: str | None = None,
        weights: Any = None,
        subset: Any = None,
        positive: Any = None,
        na_values: Any = None,
        fixed: Mapping[str, float] | None = None,
        equal: Any = None,
        priors: Mapping[str, Any] | None = None,
        about: str | None = None,
    ) -> "LatentClassModel":
        """A model from a dependence formula and a table of comparisons.

        Parameters
        ----------
        formula : str
            Such as ``"zip:tel | M==1"``, or ``"1"`` for conditional independence.
        data : DataFrame, Arrow table, path or Spark DataFrame
            A row for each pair, or for each pattern with a count.
        freq_weights : str or array, optional
            How many pairs each row stands for.
        fields : list of str, optional
            By default the names that stand alone in the formula, with those in its terms; or
            else every column that is not a count, a label or a covariate.
        missing : {"marginalize", "disagree", "level", "drop", "raise"}
            What a blank comparison means.
        blocked_on : list of lists of str, optional
            The pairs are those that agree fully on all fields of at least one of these lists.
        labels : str or pair of str, optional
            A column of 1, 0 and blanks; or columns that count reviewed matches and non-matches.
        label_weights : str or array, optional
            Sampling weights, if the labelled pairs were not chosen by their pattern alone.
        classes : int
            The number of latent classes.
        prevalence_formula : str, optional
            Covariates of class membership, such as ``"age + C(site, Treatment('rural'))"``. Rows
            with a blank covariate are left out.
        groups : str, optional
            A column of groups, each with its own prevalence. A term such as ``a:site | M`` lets a
            field work differently in each.
        weights : str or array, optional
            Survey weights. Standard errors then come from the sandwich.
        subset : array, optional
            A mask or the labels of the rows to use.
        positive : str, list or dict, optional
            The word for a positive result, for all fields or by field. Usual ones are known.
        na_values : value, list or dict, optional
            Codes for a missing result, for all fields or by field.
        fixed : dict, optional
            Values for parameters by name, or for ``"prevalence"``, ``"m(field)"``,
            ``"u(field)"``, ``"sensitivity(field)"``, ``"specificity(field)"`` and
            ``"P(field==level | M==class)"``. With groups, ``"[site=a]"`` can follow each of these.
        equal : list of str, or list of such lists, optional
            Names as for ``fixed``, of values that are held equal.
        priors : dict, optional
            The two shapes of a Beta prior, for probabilities named as in ``fixed``. See
            :func:`beta_prior`. The fit is then the posterior mode, and need not be identified.
        about : {"pairs", "tests"}, optional
            Whether summaries speak of m, u and weights, or of sensitivity and specificity. By
            default a table is of pairs if it is blocked, large, or has fields such as names.
        """
        check_count("classes", classes, least=1)
        limits.enforce(classes, limits.CLASSES, "Classes")
        options = {
            "freq_weights": freq_weights,
            "fields": fields,
            "missing": missing,
            "blocked_on": blocked_on,
            "labels": labels,
            "label_weights": label_weights,
            "classes": int(classes),
            "prevalence_formula": prevalence_formula,
            "weights": weights,
            "groups": groups,
            "positive": positive,
            "na_values": na_values,
            "about": about or ("tests" if groups or priors or weights is not None else None),
        }
        source = GivenTable.read(data, options, subset)
        penalty = Penalty(beta=checked_shapes(priors))
        model = cls(*source.table(formula), fixed, penalty, equal)
        model._source = source
        return model._identifiable()

    def _on(self, table: PatternTable, description: Formula) -> "LatentClassModel":
        held = self.objective.fixed
        model = type(self)(table, description, held.given, self.objective.penalty, held.equal)
        model._source = self._source
        return model

    def __getstate__(self) -> dict[str, Any]:
        """A pickle does not take the user's whole table along."""
        return vars(self) | {"_source": None}

    def column(self, given: Any) -> pd.Series:
        """A column of the table that was given, by its name; or values for its rows as one."""
        if self._source is None:
            raise DataError(
                "This needs the table that the model was built from, which it no longer has."
            )
        return self._source.column(given)

    def with_formula(self, formula: str, classes: int | None = None) -> "LatentClassModel":
        """The same table, fields and options under another formula or number of classes."""
        names = [*self.table.names, *self.table.ignored]
        return self._on(
            self.table, describe(formula, names, classes or self.classes)
        )._identifiable()

    def _without_design_columns(self, cov_kwds: Mapping[str, Any] | None) -> "LatentClassModel":
        """Only now is it known that a column names clusters or strata, and so is no field."""
        given = (getattr(value, "name", value) for value in (cov_kwds or {}).values())
        fields = [field.name for field in self.table.fields if not field.is_group]
        unused = [name for name in given if isinstance(name, str) and find_column(name, fields)]
        if not unused or self._source is None:
            return self
        return self._on(*self._source._replace(unused=unused).table(self.formula, self.classes))

    def fit(
        self,
        start_params: Any = None,
        *,
        starts: int | None = None,
        seed: int | None = 0,
        mode: str = "default",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        maxiter: int = 500,
        method: str = "newton",
        disp: bool = False,
    ) -> LatentClassResults:
        """Find the best optimum from many starts.

        Parameters
        ----------
        start_params : array, Series or dict, optional
            Parameters in order or by name (the rest start at 0), or a dictionary of
            ``prevalence``, ``m`` and ``u``. It is the only start unless ``starts`` is given.
        starts : int, optional
            The number of random starts. By default rounds of 8 to 48 are drawn, until the best
            optimum has been found again or eight rounds are spent.
        seed : int
            For the starts and the bootstrap.
        mode : {"default", "maximum"}
            By default a maximum that merely splits the pairs on one field, and fits badly,
            gives way to the best optimum that does not.
        cov_type : {"nonrobust", "HC0", "cluster", "bootstrap"}
        cov_kwds : dict, optional
            ``{"nrep": 500}`` sets the bootstrap's replicates. For "cluster", ``groups`` and
            ``strata`` each take a column's name or a value for each row.
        maxiter : int
            Newton steps for each start.
        method : {"newton"}
        disp : bool
            Print the optima found.
        """
        check_choice("mode", mode, ("default", "maximum"))
        check_choice("method", method, ("newton",))
        if seed is not None:
            check_count("seed", seed, least=0)
        if cov_type == "cluster" and (model := self._without_design_columns(cov_kwds)) is not self:
            options: Any = {"seed": seed, "mode": mode, "maxiter": maxiter, "disp": disp}
            return model.fit(
                start_params, starts=starts, cov_type=cov_type, cov_kwds=cov_kwds, **options
            )
        given = None if start_params is None else self._start(start_params)[None]
        if starts is not None:
            check_count("starts", starts, least=int(given is None))
        check_count("maxiter", maxiter, least=0)
        search = Search(self._identifiable().objective, maxiter)
        rng = np.random.default_rng(seed)
        if starts is None and given is None:
            optima, starts = search.until_confirmed(rng)
        else:
            optima = search.run(starts := starts or 0, rng, given)
        choice = choose(search, optima, self.description, self.df_resid, mode == "maximum")
        settings = {"starts": int(starts), "mode": mode, "maxiter": int(maxiter)}
        settings["seed"] = None if seed is None else int(seed)
        results = LatentClassResults(self, choice, settings, cov_type, cov_kwds)
        for category, message in results.findings:
            warn(message, category)
        if disp:
            print(results.modes)
        return LatentClassResultsWrapper(results)

    def _start(self, given: Any) -> Array:
        if hasattr(given, "keys") and set(given.keys()) in ({"m", "u"}, {"m", "u", "prevalence"}):
            return stated_params(
                self.structure, given.get("prevalence", 0.5), given["m"], given["u"]
            )
        if hasattr(given, "keys"):
            for name in set(given.keys()) - set(self.exog_names):
                advice = suggestion(name, self.exog_names)
                raise DataError(f"start_params names {name!r}, which is no parameter. {advice}")
            given = [given.get(name, 0.0) for name in self.exog_names]
        return self._vector(given)

    def _vector(self, params: Any) -> Array:
        vector = np.asarray(params, dtype=float)
        if vector.shape != (self.nparams,) or not np.isfinite(vector).all():
            raise DataError(
                f"The model takes {self.nparams} finite parameters, in exog_names' order."
            )
        return vector

    def loglike(self, params: Any) -> float:
        """The log-likelihood, without the multinomial coefficient."""
        return float(
            self.likelihood.value(self._vector(params)[None])[0] - self.likelihood.of_groups
        )

    def score(self, params: Any) -> Array:
        return self.likelihood.derivatives(self._vector(params)[None]).gradient[0]

    def hessian(self, params: Any) -> Array:
        return self.likelihood.derivatives(self._vector(params)[None]).hessian[0]

    def information(self, params: Any) -> Array:
        """The observed information."""
        return -self.hessian(params)

    def _by_pattern(self, per_pair: Array) -> Array:
        summed = np.zeros((len(self.freq_weights), *per_pair.shape[1:]))
        np.add.at(summed, self.likelihood.pattern, (per_pair.T * self.likelihood.counts[0]).T)
        return summed

    def loglikeobs(self, params: Any) -> Array:
        """Each pattern's part of the log-likelihood, its count included."""
        return self._by_pattern(self.likelihood.per_pair(self._vector(params))[0])

    def nloglikeobs(self, params: Any) -> Array:
        return -self.loglikeobs(params)

    def score_obs(self, params: Any) -> Array:
        """Each pattern's part of the score, its count included."""
        return self._by_pattern(self.likelihood.per_pair(self._vector(params))[1])

    def predict(self, params: Any, exog: Any = None, which: str = "probability") -> Any:
        """As :meth:`LatentClassResults.predict`, at any parameters."""
        return predict(Estimate(self.objective, self._vector(params)), exog, which)

    def design_matrix(self) -> pd.DataFrame:
        """The log-linear design: a row for each class and complete pattern, named columns."""
        return design_matrix(self.structure, self.table)

    def hessian_factor(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("A mixture has no single linear predictor. Use hessian().")

    def expandparams(self, params: Any) -> NoReturn:
        raise NotImplementedError("params always holds every parameter. Hold some with fixed=.")

    reduceparams = expandparams


lca = LatentClassModel.from_formula
