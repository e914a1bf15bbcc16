"""The optimum that a search chose, and the probabilities that it estimates."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from lcformula.estimation.estimate import Estimate
from lcformula.estimation.odds import SHARE
from lcformula.estimation.probability_names import (
    NamedProbability,
    find_probabilities,
    probability_names,
)
from lcformula.estimation.search import is_confirmed
from lcformula.exceptions import DataError, IdentificationWarning
from lcformula.inference import checks
from lcformula.inference.intervals import Intervals
from lcformula.inference.probabilities import Probabilities
from lcformula.results.counted import CountedResults
from lcformula.results.posterior import Posterior, sample_posterior

# A fixed probability has no standard error but for rounding error, which stays below this.
_FIXED_PROBABILITY_STD_ERR = 1e-12


class EstimatedResults(CountedResults):
    """The part of a fit that gives its optima, its shares and its probabilities.

    ``choice`` holds the optima of the search. ``settings`` become ``mle_settings``; they need
    ``seed`` and ``starts``, and may have ``notes`` for the summary.
    """

    def __init__(
        self,
        model: Any,
        choice: checks.OptimumChoice,
        settings: Mapping[str, Any],
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
    ):
        estimate = Estimate(model.objective, choice.optimum.params)
        lacks_second_class = model.classes > 1 and not choice.has_second_class
        # Files often have no match at all, and a spurious class would then link strangers. So such
        # a fit is void: it has no standard errors, and predicts M==0 for every pair.
        is_void = lacks_second_class and model.table.about == "pairs"
        super().__init__(model, estimate, cov_type, cov_kwds, settings["seed"], is_void)
        self.choice, self.has_second_class = choice, choice.has_second_class
        self.converged = choice.optimum.converged
        self.path: pd.DataFrame | None = None
        quadrature_error = checks.quadrature_error(estimate)
        self.mle_settings = {"optimizer": "newton", **settings}
        self.mle_retvals = {
            "converged": self.converged,
            "iterations": choice.optimum.iterations,
            "quadrature_error": quadrature_error,
            "confirmed": is_confirmed(list(choice.optima), settings["starts"]),
        }
        self.findings = checks.findings(
            estimate, choice, self._observed_covariance, self.df_resid, quadrature_error
        )
        self.notes = [*(finding.message for finding in self.findings), *settings.get("notes", ())]
        self.identified = not lacks_second_class and not self._has_finding(IdentificationWarning)

    def _has_finding(self, category: type[Warning]) -> bool:
        return any(finding.category is category for finding in self.findings)

    @property
    def linkage(self) -> dict[str, Any] | None:
        """How records were compared and blocked, as plain JSON, if the fit was made from records.

        :meta private:
        """
        return self.model.table.linkage

    @cached_property
    def _probabilities(self) -> Probabilities:
        """The calculator of all probabilities and their intervals, which remembers its answers."""
        rivals = [self.choice.optima[position].params for position in self.choice.rivals]
        replicates = self._replicates if self.cov_type == "bootstrap" else None
        # Intervals rescales its profiles unless both covariances are one object, and in a fit that
        # was read from a file they are only equal.
        observed = self.covariance if self.cov_type == "nonrobust" else self._observed_covariance
        return Probabilities(
            Intervals(self.estimate, self.covariance, observed, rivals, replicates)
        )

    @cached_property
    def _reported_probabilities(self) -> dict[str, NamedProbability]:
        """The probabilities that summaries and :meth:`estimates` list by default, by name."""
        structure = self.estimate.structure
        are_binary_tests = structure.classes == 2 and all(
            field.ordered and field.size == 2 for field in structure.fields if not field.is_group
        )
        prefixes = ["prevalence", "sensitivity(", "specificity("] if are_binary_tests else ["P("]
        # Groups differ in their shares, and in the fields that the formula joins to the group.
        varying_by_group = {SHARE}
        for factor in structure.factors:
            if structure.group in factor.fields:
                varying_by_group.update(factor.fields)

        all_probabilities, reported = probability_names(structure), {}
        for prefix in prefixes:
            for name, probability in all_probabilities.items():
                is_pooled = probability.level.group < 0
                is_informative = is_pooled or probability.level.field in varying_by_group
                if name.startswith(prefix) and is_informative:
                    reported[name] = probability
        return reported

    @property
    def prevalence(self) -> float:
        """The share of class ``M==1``: the diseased, or the matches.

        With covariates or groups it is the average over the rows. Under ``blocked_on`` it is the
        share among the pairs in the table. ``estimates("prevalence")`` gives its interval. A model
        with one class raises DataError.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> round(res.prevalence, 3)
        0.859
        """
        if self.model.classes == 1:
            raise DataError("A model with one class has no prevalence.")
        return float(self.estimate.shares[1])

    @property
    def shares(self) -> pd.Series:
        """The share of each class among the rows, as a Series indexed by ``M``.

        :meth:`probabilities` gives their intervals.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.shares.round(3).to_dict()
        {0: 0.141, 1: 0.859}
        """
        return pd.Series(self.estimate.shares, name="share").rename_axis("M")

    @property
    def on_boundary(self) -> pd.Series:
        """Whether each coefficient is undetermined because a probability is 0 or 1.

        It is a boolean Series by name. Such a coefficient runs to infinity and has no standard
        error, though its probability has an interval.

        Examples
        --------
        The first test has no false positives here.

        >>> import warnings
        >>> import lcformula as lcf
        >>> scenario = lcf.Scenario(0.3, m=[0.6, 0.9, 0.8, 0.7], u=[0, 0.05, 0.1, 0.1])
        >>> with warnings.catch_warnings(action="ignore", category=lcf.BoundaryWarning):
        ...     res = lcf.lca("1", scenario.simulate(500)).fit()
        >>> res.params.index[res.on_boundary].tolist()
        ['y1 | M==0']
        """
        return pd.Series(self.covariance.on_boundary, index=self.model.exog_names)

    @cached_property
    def modes(self) -> pd.DataFrame:
        """The distinct optima that the search found, as a DataFrame with the best first.

        The columns are the ``deviance``; the ``prevalence``; how many ``starts`` reached it; the
        field that it ``splits_on``, if its classes merely repeat one; whether it was ``chosen`` as
        the fit; and whether it is a ``rival``, which fits about as well with other conclusions.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.modes[["deviance", "prevalence", "chosen", "rival"]].round(2)
           deviance  prevalence  chosen  rival
        0   2956.77        0.86    True  False
        """
        # With only one class, its share of 1 stands in for the prevalence.
        klass = min(1, self.model.classes - 1)
        rows = []
        for position, optimum in enumerate(self.choice.optima):
            estimate = Estimate(self.model.objective, optimum.params)
            rows.append(
                {
                    "deviance": estimate.deviance,
                    "prevalence": estimate.shares[klass],
                    "starts": optimum.starts,
                    "splits_on": self.choice.splits[position] or "",
                    "chosen": position == self.choice.chosen,
                    "rival": position in self.choice.rivals,
                }
            )
        return pd.DataFrame(rows)

    def probabilities(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Tabulate the share of each class, and the probability of every level in it.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        method : {"auto", "profile", "wald"}, default "auto"
            How to find the intervals. "profile" uses the profile likelihood, and "wald" the delta
            method on the log odds. The Notes say how "auto" chooses.

        Returns
        -------
        DataFrame
            A row for each class's share, with the field ``"(share)"``, and then one for each class,
            field and level. The columns are ``M``, ``field``, ``level``, ``estimate``, ``std_err``,
            ``lower``, ``upper``, and whether the estimate is on the ``boundary`` of 0 or 1.

        See Also
        --------
        estimates : Some of these probabilities, by name.

        Notes
        -----
        Each probability is marginal, over the other fields, random effects and subclasses.

        "auto" uses the delta method where the log odds have a standard error of 0.2 or less, and
        otherwise the profile likelihood, slightly widened where cases are few. It profiles all
        probabilities if any is very uncertain or on a boundary, or if there are rival optima.
        Linkages and very large models get the delta method throughout, and a fit with
        ``cov_type="bootstrap"`` gets the percentiles of its replicates.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.probabilities().query("field == 'pcr'").round(2)
           M field level  estimate  std_err  lower  upper  boundary
        2  0   pcr     0      0.96     0.01   0.94   0.99     False
        3  0   pcr     1      0.04     0.01   0.01   0.06     False
        8  1   pcr     0      0.06     0.03   0.01   0.11     False
        9  1   pcr     1      0.94     0.03   0.89   0.99     False
        """
        return self._probabilities.table(alpha, method)

    def estimates(
        self, names: str | Sequence[str] | None = None, alpha: float = 0.05, method: str = "auto"
    ) -> pd.DataFrame:
        """Tabulate probabilities by name, with their standard errors and intervals.

        Parameters
        ----------
        names : str or list of str, optional
            Names such as ``"prevalence"``, ``"P(M==2)"``, ``"sensitivity(a)"``,
            ``"specificity(a)"``, ``"m(a)"``, ``"u(a)"`` and ``"P(a==2 | M==0)"``. With
            ``groups="site"``, a suffix such as ``[site=rural]`` can follow each. By default two
            classes of binary tests get the prevalence, sensitivities and specificities, and other
            models every share and level; also by group, where groups can differ.
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.
        method : {"auto", "profile", "wald"}, default "auto"
            How to find the intervals, as for :meth:`probabilities`.

        Returns
        -------
        DataFrame
            A row for each name, with the columns ``estimate``, ``std_err``, ``lower``, ``upper``,
            and whether the estimate is on the ``boundary`` of 0 or 1.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.estimates().round(2)
                            estimate  std_err  lower  upper  boundary
        prevalence              0.31     0.02   0.27   0.34     False
        sensitivity(pcr)        0.94     0.03   0.89   0.99     False
        sensitivity(elisa)      0.82     0.03   0.76   0.87     False
        sensitivity(rapid)      0.75     0.03   0.69   0.81     False
        specificity(pcr)        0.96     0.01   0.94   0.99     False
        specificity(elisa)      0.87     0.01   0.84   0.90     False
        specificity(rapid)      0.89     0.01   0.86   0.91     False
        """
        if names is None:
            names = list(self._reported_probabilities)
        names = [names] if isinstance(names, str) else list(names)
        probabilities = find_probabilities(names, self.estimate.structure, "The request")
        return self._probabilities.interval_frame(probabilities, alpha, method).set_axis(names)

    def contrast(
        self, first: str, second: str, alpha: float = 0.05, method: str = "auto"
    ) -> pd.Series:
        """Estimate the difference of two probabilities, such as two tests' sensitivities.

        Parameters
        ----------
        first, second : str
            The names of the probabilities, as for :meth:`estimates`.
        alpha : float, default 0.05
            The interval has the confidence ``1 - alpha``.
        method : {"auto", "profile", "wald"}, default "auto"
            How to find the interval, as for :meth:`probabilities`.

        Returns
        -------
        Series
            The ``estimate`` of the first less the second, its ``std_err``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.contrast("sensitivity(pcr)", "sensitivity(rapid)").round(2).to_dict()
        {'estimate': 0.19, 'std_err': 0.04, 'lower': 0.12, 'upper': 0.26}
        """
        minuend, subtrahend = find_probabilities(
            [first, second], self.estimate.structure, "The contrast"
        )
        difference = self._probabilities.difference(minuend, subtrahend, alpha, method)
        return difference.rename(f"{first} - {second}")

    def profile_interval(self, alpha: float = 0.05, of: str = "prevalence") -> tuple[float, float]:
        """Compute the profile likelihood interval of one probability.

        Parameters
        ----------
        alpha : float, default 0.05
            The interval has the confidence ``1 - alpha``.
        of : str, default "prevalence"
            The name of the probability, as for :meth:`estimates`.

        Returns
        -------
        tuple of float
            The lower and the upper limit.

        Raises
        ------
        DataError
            If the probability is fixed.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> lower, upper = res.profile_interval(of="sensitivity(pcr)")
        >>> round(lower, 2), round(upper, 2)
        (0.89, 0.99)
        """
        row = self.estimates(of, alpha, "profile").iloc[0]
        if row["std_err"] < _FIXED_PROBABILITY_STD_ERR:
            raise DataError(f"The {of} is fixed, so it has no interval.")
        return float(row["lower"]), float(row["upper"])

    def posterior(self, draws: int = 8000, *, seed: int | None = 0) -> Posterior:
        """Sample the Bayesian posterior by Hamiltonian Monte Carlo.

        Parameters
        ----------
        draws : int, default 8000
            The least number of draws over all chains, from 100 up. If the chains have not mixed by
            then, they are run again for four times as long.
        seed : int or None, default 0
            The seed of the random draws. None gives other draws each time.

        Returns
        -------
        Posterior
            The draws of the coefficients, and of the probabilities that :meth:`estimates` lists by
            default. Print it for medians, intervals and diagnostics.

        Warns
        -----
        ConvergenceWarning
            If the chains have not mixed even in the longer run.

        Notes
        -----
        The priors are those given to :func:`lca`. Other shares and probabilities are uniform; for a
        field in an interaction, that holds where the other fields are at their lowest level.
        Interactions are normal with the standard deviation 2, loadings with 1.5, and covariates
        with 2.5 for each of their own standard deviations.

        Of two classes, ``M==1`` is kept the one with more positive results. More classes are
        sampled around their estimates. Under survey weights or clusters, the log-likelihood is
        divided by the design effect.

        Examples
        --------
        Two tests in one population can be rated only with priors. This is the Strongyloides study
        of Joseph, Gyorkos and Coupal (1995).

        >>> import lcformula as lcf
        >>> counts = {"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0], "n": [38, 2, 87, 35]}
        >>> priors = {
        ...     "sensitivity(stool)": (4.44, 13.31),
        ...     "specificity(stool)": (71.25, 3.75),
        ...     "sensitivity(serology)": (21.96, 5.49),
        ...     "specificity(serology)": (4.1, 1.76),
        ... }
        >>> posterior = lcf.lca("1", counts, freq_weights="n", priors=priors).fit().posterior()
        >>> medians = posterior.summary_frame()["median"]
        >>> medians[["prevalence", "sensitivity(stool)"]].round(1).to_dict()
        {'prevalence': 0.8, 'sensitivity(stool)': 0.3}
        """
        design_effect = 1.0
        if self.cov_type == "cluster" or self.model.table.squared_weights is not None:
            design_effect = self.covariance.design_effect(self._observed_covariance)
        return sample_posterior(
            self.estimate, self._reported_probabilities, design_effect, draws, seed
        )
