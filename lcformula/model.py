"""The statsmodels model, and ``lca``, which builds one from a formula and a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import xlogy
from statsmodels.base.model import GenericLikelihoodModel

from lcformula import limits
from lcformula._typing import Array
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.fixed import read_fixed
from lcformula.estimation.likelihood import Likelihood
from lcformula.estimation.objective import Objective
from lcformula.estimation.penalty import Penalty
from lcformula.estimation.priors import read_prior_shapes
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
from lcformula.formula.description import Formula, parse_dependence
from lcformula.formula.expansion import find_column
from lcformula.inference.checks import OptimumChoice, choose_optimum
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper
from lcformula.patterns.counts import Labels
from lcformula.patterns.fields import MISSING
from lcformula.patterns.given_table import GivenTable
from lcformula.patterns.table import PatternTable
from lcformula.results.prediction import predict
from lcformula.summaries.design_matrix import design_matrix

# Free parameters are counted at a random point with this standard deviation. At 0 the classes are
# alike, so that distinct constraints can coincide, and far from 0 their gradients vanish.
_GENERIC_POINT_SPREAD = 0.3
# Constraints that are still missed by this much, after a search for a point that meets them all,
# contradict each other. The margin is wide so that a slow search is not taken for a contradiction.
_CONTRADICTION_TOLERANCE = 1e-3
# A start that states m and u, but no prevalence, favours neither class.
_START_PREVALENCE = 0.5


def _checked_classes(classes: int) -> int:
    check_count("classes", classes, least=1)
    limits.enforce(classes, limits.CLASSES, "Classes")
    return int(classes)


class LatentClassModel(GenericLikelihoodModel):
    """A latent class model for test results, survey answers or agreement patterns.

    Build one with :func:`lca`, which is short for :meth:`from_formula` and describes the formula
    and every option. Then call :meth:`fit`. The constructor takes what ``lca`` has prepared.

    Parameters
    ----------
    table : PatternTable
        The distinct patterns and their counts.
    formula : Formula
        The parsed formula, with the number of classes.
    fixed : dict, optional
        Parameters and probabilities to hold at a value.
    penalty : Penalty, optional
        The priors.
    equal : list of str, or list of such lists, optional
        Parameters and probabilities to hold equal.

    Attributes
    ----------
    formula : str
        The formula as it was given.
    classes : int
        The number of latent classes.
    exog_names : list of str
        The names of the parameters, in the order of every vector ``params``.
    endog : ndarray
        A row for each distinct pattern, with each field's level numbered from 0. A blank is -1.
    freq_weights : ndarray
        The count of each distinct pattern.
    nobs : float
        The number of observations, which is the sum of the counts.
    df_model : int
        The number of free parameters. Fixed values and the sizes of ``groups`` do not count.
    df_resid : int
        The table's free cells less the free parameters, or 0 if that is negative.

    See Also
    --------
    lca : Build a model from a formula and a table.
    LatentClassResults : What :meth:`fit` returns.

    Notes
    -----
    Where statsmodels has a row for each observation, as in ``endog``, :meth:`loglikeobs` and
    :meth:`score_obs`, this model has one for each distinct pattern of fields and covariates.
    ``hessian_factor``, ``expandparams`` and ``reduceparams`` do not apply.

    References
    ----------
    Xu, H., Li, X., Shen, C., Hui, S. L. and Grannis, S. (2019). Incorporating conditional
    dependence in latent class models for probabilistic record linkage: does it matter?
    Annals of Applied Statistics. doi:10.1214/19-AOAS1256.

    Examples
    --------
    >>> import lcformula as lcf
    >>> table = lcf.datasets.load("hospital_ssn").data
    >>> model = lcf.lca("zip:tel | M==1", table, freq_weights="count")
    >>> model.nobs, model.df_model, model.df_resid
    (590128.0, 12, 19)
    >>> model.exog_names[:3]
    ['logit(M==1)', 'zip | M==0', 'tel | M==0']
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
        constraints = read_fixed(fixed, self.structure, table.codes[table.counts > 0], equal)
        self.objective = Objective(self.likelihood, constraints, penalty)
        self.nparams = len(self.structure.parameters)
        self._given_table: GivenTable | None = None
        self.nobs, self.freq_weights = table.nobs, table.counts
        super().__init__(pd.DataFrame(table.codes, index=table.index, columns=table.names))
        self.data.xnames, self.data.ynames = self.structure.names, formula.text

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
        """Build a latent class model from a formula and a table of categorical data.

        Each row belongs to an unseen class ``M``. The *fields* are the columns that bear on it:
        the results of diagnostic tests, the answers to a survey, or the agreements of a pair of
        records. The formula says how the fields depend on each other within the classes.
        ``lca(formula, data).fit()`` gives a :class:`LatentClassResults`.

        Parameters
        ----------
        formula : str
            ``"1"`` for fields that are independent within each class, or terms such as
            ``"elisa:rapid | M==1"``. The Notes give the grammar.
        data : DataFrame, Arrow table, dict, path or Spark DataFrame
            A row for each person or pair, or for each pattern with its count.
        freq_weights : str or array_like, optional
            How many observations each row stands for: a column's name, or a number for each row.
        fields : list of str, optional
            The columns that are fields, besides those that the formula names. If names stand alone
            in the formula, as in ``"a + b + c"``, they serve as this list. With neither, every
            column is a field but the counts, weights, labels, groups, covariates, and the clusters
            and strata that are named in :meth:`fit`.
        missing : {"marginalize", "disagree", "level", "drop", "raise"}, default "marginalize"
            What to do with a blank in a field: sum it out as missing at random, give it the lowest
            level, make it a level, drop its row with a warning, or raise an error.
        blocked_on : list of lists of str, optional
            The rules by which pairs entered the table, for which the likelihood then allows. Each
            pair agrees fully on all fields of some rule: ``[["a"], ["b", "c"]]`` means on a, or on
            both b and c. The prevalence then refers to these pairs, and m and u to all pairs.
        labels : str or pair of str, optional
            The true class where it is known, for two classes. Either a column of 1, 0 and blanks,
            or two columns that count each row's known members of ``M==1`` and of ``M==0``.
        label_weights : str or array_like, optional
            The inverse of each row's chance of being labelled. It is needed only if that chance
            depended on more than the row's pattern.
        classes : int, default 2
            The number of latent classes, from 1 to 50.
        prevalence_formula : str, optional
            Covariates of class membership, in a multinomial logit, such as ``"age * sex"`` or
            ``"C(site, Treatment('rural'))"``. Text is categorical, and ``C()`` is the only
            function. Rows with a blank covariate are left out, with a warning.
        groups : str, optional
            A column of populations, each with its own prevalence. A term such as ``"a:site | M"``
            lets a field work differently in each. It cannot be combined with
            ``prevalence_formula`` or ``blocked_on``. A survey's clusters go to :meth:`fit` instead.
        weights : str or array_like, optional
            Survey weights, on any scale. Standard errors then come from the sandwich. They cannot
            be combined with ``labels`` or a Spark DataFrame.
        subset : array_like, optional
            A boolean mask, or the index labels of the rows to use.
        positive : str, list or dict, optional
            The value that means a positive result, for all fields or by field. Usual words, such
            as "yes", "positive", "reactive" and "detected", are known without it.
        na_values : scalar, list or dict, optional
            Further codes for a missing result, such as ``[-9]``, for all fields or by field.
        fixed : dict, optional
            Values at which to hold parameters or probabilities, by the names in the Notes, as in
            ``{"specificity(culture)": 1}``.
        equal : list of str, or list of such lists, optional
            Names as for ``fixed``. The values of each list are held equal.
        priors : dict, optional
            The two shapes of a Beta prior for each named probability, as in
            ``{"sensitivity(pcr)": (18, 2)}``. The fit is then the posterior mode, and the model
            need not be identified.
        about : {"pairs", "tests"}, optional
            Whether summaries speak of m, u and match weights, or of sensitivity and specificity.
            By default a table is of pairs if it is blocked, has 50,000 observations or more, or has
            two fields named like those of personal records; but never with ``groups``, ``weights``
            or ``priors``. If a table of pairs shows no second class, all its predictions are 0.

        Returns
        -------
        LatentClassModel
            The model, ready for :meth:`fit`.

        Raises
        ------
        FormulaError
            If the formula is malformed, or names a column that the table lacks.
        DataError
            If the table or an option cannot be used, as when a field looks like an id or a count.
        IdentificationError
            If there are no priors, and more parameters than the table can determine. Two classes
            need three binary fields, or two fields and two groups.

        See Also
        --------
        LatentClassModel.fit : Estimate the model, with plain, robust or clustered errors.
        LatentClassResults : Every method and attribute of a fit.
        select : Choose the terms of the formula from the data.
        compare_classes : Choose the number of classes.
        beta_prior : Find a prior's shapes from a most likely value and a bound.
        link : Link raw records, which have not been compared yet.

        Notes
        -----
        **The formula.** Every field always has a main effect in each class. The formula adds
        dependence::

            1                        none: the fields are independent within each class
            a + b + c                the same, and only these columns are fields
            a:b | M==1               a log-linear interaction in one class
            a:b | M                  in each class, with a coefficient for each
            a:b                      with one coefficient that the classes share
            re(a, b, c) | M          a Gaussian random effect, with a loading for each field
            re(a, b, c, equal=True)  with one loading for all fields
            fm()                     part of M==1 is always positive, and part of M==0 never
            subclass(a, b) | M==0    part of a class has its own probabilities for these fields

        ``a*b``, ``(a + b + c)**2`` and ``-`` work as in patsy, and ``Q("first name")`` quotes a
        name. ``|`` binds loosest, so join conditioned parts in parentheses:
        ``"(a:b | M==1) + (c:d | M==0)"``. ``re()`` and ``fm()`` need ordered fields.

        **Levels.** Whole numbers, booleans, ordered categoricals and the usual words for yes and
        no are *ordered*, and their top level counts as positive, or as agreement. Other text is
        *nominal*. Either way, each level has its own probability in each class, except within
        ``re()``. Give a scale of words, such as "Disagree" to "Agree", as an ordered categorical.

        **The order of the classes.** Classes run from the fewest positive results to the most, so
        of two, ``M==1`` holds the diseased or the matches. If all fields are nominal, classes run
        from the largest to the smallest. With ``labels``, the labels decide.

        **Names.** Parameters are named as their terms are written, such as ``"logit(M==1)"``,
        ``"a | M==0"`` and ``"a:b | M==1"``; ``exog_names`` lists them. Probabilities are named::

            prevalence  P(M==2)  sensitivity(a)  specificity(a)  m(a)  u(a)  P(a==2 | M==0)

        m is the sensitivity, and u is one less the specificity. With ``groups="site"``, a suffix
        such as ``[site=rural]`` can follow each of these.

        Examples
        --------
        **Diagnostic tests without a gold standard.** In this simulated study of four tests, the
        two antibody tests tend to miss the same patients.

        >>> import lcformula as lcf
        >>> study = lcf.Scenario(
        ...     prevalence=0.3,
        ...     m={"culture": 0.6, "pcr": 0.9, "elisa": 0.8, "rapid": 0.7},
        ...     u={"culture": 0.02, "pcr": 0.04, "elisa": 0.08, "rapid": 0.05},
        ...     loadings={1: {"elisa": 1.5, "rapid": 1.5}},
        ... ).simulate(3000)
        >>> study.head(3)
           culture  pcr  elisa  rapid
        0        1    1      1      1
        1        0    0      0      0
        2        1    0      0      0

        Independence does not fit, and the residuals point to the term that it lacks.

        >>> independent = lcf.lca("1", study).fit()
        >>> independent.deviance_pvalue < 0.001
        True
        >>> independent.dependence()["term"].iloc[0]
        '(elisa:rapid | M==1)'
        >>> res = lcf.lca("elisa:rapid | M==1", study).fit()
        >>> round(res.deviance_pvalue, 2), round(res.prevalence, 2)
        (0.43, 0.31)
        >>> res.accuracy().loc["elisa", ["estimate", "lower", "upper"]].round(2)
                                   estimate  lower  upper
        measure
        sensitivity                    0.79   0.75   0.82
        specificity                    0.92   0.90   0.93
        positive predictive value      0.81   0.78   0.83
        negative predictive value      0.91   0.89   0.92
        positive likelihood ratio      9.40   8.01  11.03
        negative likelihood ratio      0.23   0.20   0.28

        ``res.summary()`` shows the whole fit, ``res.contrast()`` compares two tests, and
        ``res.predict()`` gives each person's probability of disease. With ``groups``, see
        ``res.group_prevalence()``, and with ``priors``, ``res.posterior()``.

        **Classes in a survey.** Here are three nominal questions, weights, a sample of whole
        towns, and age as a covariate of the class.

        >>> import numpy as np
        >>> import pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> rows = np.arange(1500)
        >>> survey = pd.DataFrame({"town": rows // 30, "weight": 1 + rows % 3})
        >>> survey["age"] = rng.integers(18, 80, 1500)
        >>> is_urban = rng.random(1500) < (90 - survey["age"]) / 120
        >>> chances = np.where(is_urban.to_numpy()[:, None], [0.1, 0.2, 0.7], [0.7, 0.2, 0.1])
        >>> for question, answers in {
        ...     "travel": ["car", "bike", "train"],
        ...     "home": ["house", "shared", "flat"],
        ...     "news": ["paper", "radio", "online"],
        ... }.items():
        ...     survey[question] = [rng.choice(answers, p=row) for row in chances]
        >>> fields = "travel + home + news"
        >>> model = lcf.lca(fields, survey, classes=2, weights="weight", prevalence_formula="age")
        >>> res = model.fit(cov_type="cluster", cov_kwds={"groups": "town"})
        >>> res.shares.round(2).tolist()
        [0.63, 0.37]
        >>> profiles = res.probabilities().query("field == 'travel'")
        >>> profiles.pivot(index="M", columns="level", values="estimate").round(2)
        level  bike   car  train
        M
        0      0.23  0.69   0.08
        1      0.19  0.13   0.67
        >>> res.odds_ratios().round(3)
                estimate  lower  upper  pvalue
        M term
        1 age      0.959  0.951  0.968     0.0

        ``res.predict(which="class")`` assigns the classes, ``res.classification_table()`` says how
        surely, and ``res.distal()`` relates them to an outcome.

        **Pairs of records**, counted by their pattern of agreement.

        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.m.round(2).to_dict()
        {'zip': 0.51, 'tel': 0.28, 'middle_initial': 0.18, 'last_name': 0.94, 'sex': 0.99}

        ``res.weights()``, ``res.decision_rule()`` and ``res.evaluate()`` lead on from there.
        """
        classes = _checked_classes(classes)
        if not about and (groups or priors or weights is not None):
            about = "tests"
        options = {
            "freq_weights": freq_weights,
            "fields": fields,
            "missing": missing,
            "blocked_on": blocked_on,
            "labels": labels,
            "label_weights": label_weights,
            "classes": classes,
            "prevalence_formula": prevalence_formula,
            "weights": weights,
            "groups": groups,
            "positive": positive,
            "na_values": na_values,
            "about": about,
        }
        given_table = GivenTable.read(data, options, subset)
        penalty = Penalty(beta=read_prior_shapes(priors))
        table, description = given_table.build_patterns(formula)
        model = cls(table, description, fixed, penalty, equal)
        model._given_table = given_table
        model._check_identifiable()
        return model

    def with_formula(self, formula: str, classes: int | None = None) -> "LatentClassModel":
        """Build a model of the same table under another formula or number of classes.

        The fields, fixed values, priors and all other options stay as they are, even if the new
        formula lists fewer fields.

        Parameters
        ----------
        formula : str
            A formula as for :func:`lca`.
        classes : int, optional
            The number of classes. By default it is that of this model.

        Returns
        -------
        LatentClassModel
            A new model. This one is unchanged.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("1", table, freq_weights="count")
        >>> for formula in ["1", "zip:tel | M==1"]:
        ...     print(formula, round(model.with_formula(formula).fit().deviance))
        1 10707
        zip:tel | M==1 2957
        """
        classes = self.classes if classes is None else _checked_classes(classes)
        names = [*self.table.names, *self.table.ignored]
        model = self._with_table(self.table, parse_dependence(formula, names, classes))
        model._check_identifiable()
        return model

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
        """Estimate the model by maximum likelihood, from many starts.

        Parameters
        ----------
        start_params : array_like, Series or dict, optional
            The parameters in the order of ``exog_names``, or some of them by name, with the rest
            at 0. Or a dictionary of ``"m"``, ``"u"`` and optionally ``"prevalence"``, where m and u
            are each one number, or one for each field. It is the only start unless ``starts`` is
            given.
        starts : int, optional
            The number of random starts. By default rounds of 8 to 48 are drawn, until enough have
            reached the best optimum or eight rounds are spent.
        seed : int or None, default 0
            The seed of the starts and of the bootstrap. None gives other draws each time.
        mode : {"default", "maximum"}, default "default"
            By default a maximum whose classes merely repeat one field, and which fits badly, gives
            way to the best optimum that does not. "maximum" returns the maximum regardless.
        cov_type : {"nonrobust", "HC0", "cluster", "bootstrap"}, default "nonrobust"
            Standard errors from the observed information, the sandwich, the sandwich for clusters
            and strata, or resampled observations. Under survey weights "nonrobust" becomes "HC0".
        cov_kwds : dict, optional
            For "cluster", ``"groups"`` (the clusters), ``"strata"`` or both, each a column's name
            or a value for each row. Clusters count as drawn with replacement. For "bootstrap",
            ``"nrep"`` is the number of replicates, by default 500.
        maxiter : int, default 500
            The most Newton steps from each start.
        method : {"newton"}, default "newton"
            The only optimiser: damped Newton steps, from starts that EM has improved.
        disp : bool, default False
            Whether to print the table of the optima found.

        Returns
        -------
        LatentClassResults
            The fit. ``help()`` on it lists its methods and attributes.

        Raises
        ------
        EstimationError
            If the formula or ``fixed`` treats the classes differently, and at every optimum the
            class that it calls ``M==1`` is not the one with more positive results.

        Warns
        -----
        ConvergenceWarning
            If the climb stopped early, or a random effect's integral is inexact.
        BoundaryWarning
            If a probability is 0 or 1. Its parameters have no standard errors; the others hold.
        IdentificationWarning
            If other values of some parameters fit as well.
        RivalOptimumWarning
            If another optimum fits about as well, and leads to other conclusions.
        SplitOnFieldWarning
            If the classes of the maximum merely repeat one field, and it fits badly.
        NoSecondClassWarning
            If one class explains the table about as well.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("zip:tel | M==1", table, freq_weights="count")
        >>> res = model.fit()
        >>> res.converged, round(res.prevalence, 3)
        (True, 0.859)
        >>> model.fit({"prevalence": 0.8, "m": 0.7, "u": 0.1}, cov_type="HC0")
        <LatentClassResults of 'zip:tel | M==1': deviance 2,956.77>
        """
        check_choice("mode", mode, ("default", "maximum"))
        check_choice("method", method, ("newton",))
        if seed is not None:
            check_count("seed", seed, least=0)
        model = self._without_design_columns(cov_kwds) if cov_type == "cluster" else self
        choice, starts = model._search(start_params, starts, seed, mode, maxiter)
        settings = {
            "starts": int(starts),
            "mode": mode,
            "maxiter": int(maxiter),
            "seed": None if seed is None else int(seed),
        }
        results = LatentClassResults(model, choice, settings, cov_type, cov_kwds)
        for category, message in results.findings:
            warn(message, category)
        if disp:
            print(results.modes)
        return LatentClassResultsWrapper(results)

    def _search(
        self, start_params: Any, starts: int | None, seed: int | None, mode: str, maxiter: int
    ) -> tuple[OptimumChoice, int]:
        """The optima with the one to report, and the number of random starts that were drawn."""
        given_start = None if start_params is None else self._read_start(start_params)[None]
        if starts is not None:
            check_count("starts", starts, least=1 if given_start is None else 0)
        check_count("maxiter", maxiter, least=0)
        self._check_identifiable()
        search, rng = Search(self.objective, maxiter), np.random.default_rng(seed)
        if starts is None and given_start is None:
            optima, starts = search.run_until_confirmed(rng)
        else:
            starts = starts or 0
            optima = search.run(starts, rng, given_start)
        return choose_optimum(
            search, optima, self.description, self.df_resid, mode == "maximum"
        ), starts

    def _read_start(self, start: Any) -> Array:
        """The vector of parameters for any of the forms that ``start_params`` takes."""
        if not hasattr(start, "keys"):
            return self._checked_params(start)
        names = set(start.keys())
        if names in ({"m", "u"}, {"m", "u", "prevalence"}):
            prevalence = start.get("prevalence", _START_PREVALENCE)
            return stated_params(self.structure, prevalence, start["m"], start["u"])
        for name in names - set(self.exog_names):
            advice = suggestion(name, self.exog_names)
            raise DataError(f"start_params names {name!r}, which is no parameter. {advice}")
        return self._checked_params([start.get(name, 0.0) for name in self.exog_names])

    def _checked_params(self, params: Any) -> Array:
        vector = np.asarray(params, dtype=float)
        if vector.shape != (self.nparams,) or not np.isfinite(vector).all():
            raise DataError(
                f"The model takes {self.nparams} finite parameters, in exog_names' order."
            )
        return vector

    def loglike(self, params: Any) -> float:
        """Compute the log-likelihood.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        float
            The log-likelihood, without the multinomial coefficient and without any priors. With
            ``groups`` it is conditional on their sizes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("1", table, freq_weights="count")
        >>> round(model.loglike(model.fit().params))
        -1224064
        """
        joint = self.likelihood.value(self._checked_params(params)[None])[0]
        return float(joint - self.likelihood.group_sizes_llf)

    def score(self, params: Any) -> Array:
        """Compute the gradient of the log-likelihood, analytically.

        For the match score of a pair, see ``predict(which="score")``.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        ndarray
            The derivative by each parameter.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("1", table, freq_weights="count")
        >>> print(abs(model.score(model.fit().params)).max() < 0.01)
        True
        """
        return self.likelihood.derivatives(self._checked_params(params)[None]).gradient[0]

    def hessian(self, params: Any) -> Array:
        """Compute the second derivatives of the log-likelihood, analytically.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        ndarray
            A symmetric matrix with a row and a column for each parameter.

        Examples
        --------
        It is negative definite at the maximum of an identified model.

        >>> import numpy as np
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("1", table, freq_weights="count")
        >>> print(np.linalg.eigvalsh(model.hessian(model.fit().params)).max() < 0)
        True
        """
        return self.likelihood.derivatives(self._checked_params(params)[None]).hessian[0]

    def information(self, params: Any) -> Array:
        """Compute the observed information, which is minus the Hessian.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        ndarray
            A symmetric matrix with a row and a column for each parameter.

        Examples
        --------
        >>> import numpy as np
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("1", table, freq_weights="count").fit()
        >>> np.allclose(np.linalg.inv(res.model.information(res.params)), res.cov_params())
        True
        """
        return -self.hessian(params)

    def loglikeobs(self, params: Any) -> Array:
        """Compute each distinct pattern's part of the log-likelihood.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        ndarray
            For each row of ``endog``, the sum over the observations that have that pattern.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("1", table, freq_weights="count").fit()
        >>> parts = res.model.loglikeobs(res.params)
        >>> len(parts), round(parts.sum()), round(res.llf)
        (32, -1224064, -1224064)
        """
        log_likelihoods, _ = self.likelihood.per_pair(self._checked_params(params))
        parts = self._sum_by_pattern(log_likelihoods)
        if self.structure.group is not None:
            # As in loglike, the sizes of the groups are taken as given.
            group = self.table.codes[:, self.structure.group]
            has_group = group != MISSING
            group, counts = group[has_group], self.freq_weights[has_group]
            parts[has_group] -= xlogy(counts, np.bincount(group, counts)[group] / counts.sum())
        return parts

    def score_obs(self, params: Any) -> Array:
        """Compute each distinct pattern's part of the gradient of the log-likelihood.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.

        Returns
        -------
        ndarray
            A row for each row of ``endog``, summed over the observations that have that pattern,
            and a column for each parameter.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("1", table, freq_weights="count").fit()
        >>> res.model.score_obs(res.params).shape
        (32, 11)
        """
        _, scores = self.likelihood.per_pair(self._checked_params(params))
        return self._sum_by_pattern(scores)

    def _sum_by_pattern(self, per_observation: Array) -> Array:
        """Multiply values for the likelihood's rows by their counts, and sum them by pattern.

        A pattern has several rows in the likelihood if some of its observations are labelled.
        """
        row_totals = (per_observation.T * self.likelihood.counts[0]).T
        pattern_totals = np.zeros((len(self.freq_weights), *per_observation.shape[1:]))
        np.add.at(pattern_totals, self.likelihood.pattern, row_totals)
        return pattern_totals

    def predict(self, params: Any, exog: Any = None, which: str = "probability") -> Any:
        """Predict the class of each row, at any values of the parameters.

        Parameters
        ----------
        params : array_like
            The parameters, in the order of ``exog_names``.
        exog : DataFrame, dict, path or Spark DataFrame, optional
            Rows with the model's fields and covariates. By default those of the model's table.
        which : {"probability", "score", "posterior", "class"}, default "probability"
            The probability of ``M==1``, the match score in bits, the probability of every class, or
            the likeliest class.

        Returns
        -------
        Series, DataFrame or Spark DataFrame
            A row for each row given, as from :meth:`LatentClassResults.predict`.

        Examples
        --------
        These would be the probabilities of three patterns if half of all pairs were matches.

        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> model = lcf.lca("1", table, freq_weights="count")
        >>> params = model.fit().params.copy()
        >>> params["logit(M==1)"] = 0
        >>> model.predict(params, table.head(3)).round(3).tolist()
        [0.004, 0.02, 0.018]
        """
        return predict(Estimate(self.objective, self._checked_params(params)), exog, which)

    def design_matrix(self) -> pd.DataFrame:
        """Build the design matrix of the log-linear terms.

        Returns
        -------
        DataFrame
            A column for each main effect and interaction, and a row for each class or subclass and
            each pattern. The index has the levels ``class`` and then the fields. If more than 4,096
            patterns are possible, only the table's complete patterns are listed.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> design = lcf.lca("zip:tel | M==1", table, freq_weights="count").design_matrix()
        >>> design.shape
        (64, 11)
        >>> design["zip:tel | M==1"].groupby("class").sum().to_dict()
        {'M==0': 0.0, 'M==1': 8.0}
        """
        return design_matrix(self.structure, self.table)

    def column(self, name_or_values: Any) -> pd.Series:
        """Return a column of the user's table by its name, or align values with that table's rows.

        :meta private:
        """
        if self._given_table is None:
            raise DataError(
                "This needs the table that the model was built from. A fit no longer has it once "
                "it has been saved and read back, or after remove_data()."
            )
        return self._given_table.column(name_or_values)

    def _with_table(self, table: PatternTable, description: Formula) -> "LatentClassModel":
        """A model of this table and formula, with the present fixed values, ties and priors."""
        fixed = self.objective.fixed
        model = type(self)(table, description, fixed.given, self.objective.penalty, fixed.equal)
        model._given_table = self._given_table
        return model

    def _without_design_columns(self, cov_kwds: Mapping[str, Any] | None) -> "LatentClassModel":
        """The model without any field that ``cov_kwds`` names as the clusters or the strata.

        Those columns are named only in ``fit``, so ``lca`` may have taken them for fields.
        """
        names = [getattr(column, "name", column) for column in (cov_kwds or {}).values()]
        fields = [field.name for field in self.table.fields if not field.is_group]
        design_columns = [
            name for name in names if isinstance(name, str) and find_column(name, fields)
        ]
        if not design_columns or self._given_table is None:
            return self
        options = dict(self._given_table.options)
        if options["fields"] is None:
            # After with_formula(), the formula need not be the one that chose the fields.
            dropped = {find_column(name, fields) for name in design_columns}
            kept = [name for name in fields if name not in dropped]
            options["fields"] = [*kept, *self.table.ignored]
        given_table = self._given_table._replace(options=options, unused=design_columns)
        return self._with_table(*given_table.build_patterns(self.formula, self.classes))

    def initialize(self) -> None:
        """Count the degrees of freedom. statsmodels' constructor calls this.

        :meta private:
        """
        free_parameters = self._count_free_parameters()
        self.df_resid = max(self.table.free_counts - free_parameters, 0)
        self.df_model = free_parameters - self._df_groups

    def _count_free_parameters(self) -> int:
        """The number of directions in which ``fixed=`` and ``equal=`` let the parameters move."""
        if not self.objective.fixed:
            return self.nparams
        generic_point = np.random.default_rng(0).normal(0, _GENERIC_POINT_SPREAD, (1, self.nparams))
        # A covariate in the thousands would push every share to 0 or 1, where it cannot be moved.
        covariate_sizes = np.abs(np.asarray(self.table.rows.design)).max(axis=0)
        generic_point[0, self.structure.membership] /= np.maximum(covariate_sizes, 1)
        feasible_point = self.objective.make_feasible(generic_point)[0]
        if self.objective.violation(feasible_point) > _CONTRADICTION_TOLERANCE:
            raise DataError("The values in fixed= contradict each other: no model has them all.")
        return self.objective.free_directions(feasible_point).shape[1]

    @property
    def _df_groups(self) -> int:
        """The degrees of freedom of the groups' sizes, which a study takes as given.

        The group enters the table as a field, so these are among both its cells and its parameters.
        """
        return sum(field.size - 1 for field in self.table.fields if field.is_group)

    def _check_identifiable(self) -> None:
        """Refuse a model without priors that has more parameters than the table can identify."""
        most_parameters = self.table.identifying_counts - self._df_groups
        if self.df_model > most_parameters and not self.objective.beta:
            field_count = len(self.table.fields) - bool(self._df_groups)
            raise IdentificationError(
                f"The model has {self.df_model} parameters, but a table of these {field_count} "
                f"fields can identify at most {most_parameters}. Use fewer classes or terms, or "
                "add fields, labels, covariates, fixed values or priors."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the user's table out of a pickle, since it may be large and personal."""
        return vars(self) | {"_given_table": None}

    def nloglikeobs(self, params: Any) -> Array:
        """Return minus :meth:`loglikeobs`, for statsmodels' ``nloglike``.

        :meta private:
        """
        return -self.loglikeobs(params)

    def hessian_factor(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse, since a mixture has no single linear predictor.

        :meta private:
        """
        raise NotImplementedError("A mixture has no single linear predictor. Use hessian().")

    def expandparams(self, params: Any) -> NoReturn:
        """Refuse, since fixed parameters stay in ``params``.

        :meta private:
        """
        raise NotImplementedError("params always holds every parameter. Hold some with fixed=.")

    reduceparams = expandparams


lca = LatentClassModel.from_formula
