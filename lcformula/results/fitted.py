"""The results of a latent class fit."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from lcformula._typing import Array
from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.diagnostics.dependence import dependence, with_copies_apart
from lcformula.diagnostics.evaluation import Evaluation, evaluate
from lcformula.diagnostics.labelled import read_labelled
from lcformula.diagnostics.residuals import pattern_residuals
from lcformula.estimation.estimate import Estimate
from lcformula.estimation.search import is_confirmed
from lcformula.exceptions import DataError, IdentificationWarning, SplitOnFieldWarning
from lcformula.inference import checks
from lcformula.inference.goodness import is_sparse
from lcformula.inference.intervals import Intervals
from lcformula.inference.probabilities import Probabilities
from lcformula.patterns.counts import Labels
from lcformula.patterns.spellings import unknown_positive
from lcformula.results.frames import Estimates
from lcformula.results.prediction import (
    predict,
    prediction_intervals,
    require_two_classes,
    score_parts,
    simulate,
)
from lcformula.results.studies import StudyResults


class FittedResults(StudyResults):
    """The numbers of a latent class fit, from which its summary, report and file are made."""

    def __init__(
        self,
        model: Any,
        choice: checks.OptimumChoice,
        settings: Mapping[str, Any],
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
    ):
        estimate = Estimate(model.objective, choice.optimum.params)
        is_weak = model.classes > 1 and not choice.has_second_class
        # Pairs without any match are common, and a made-up class would link them.
        self._is_void = is_weak and model.table.about == "pairs"
        super().__init__(model, estimate, cov_type, cov_kwds, settings["seed"], self._is_void)
        self.choice, self.has_second_class = choice, choice.has_second_class
        self.converged = choice.optimum.converged
        self.path: pd.DataFrame | None = None
        error = checks.quadrature_error(estimate)
        self.mle_settings = {"optimizer": "newton", **settings}
        self.mle_retvals = {
            "converged": self.converged,
            "iterations": choice.optimum.iterations,
            "quadrature_error": error,
            "confirmed": is_confirmed(list(choice.optima), settings["starts"]),
        }
        self.findings = checks.findings(estimate, choice, self._observed, self.df_resid, error)
        self.notes = [*(finding.message for finding in self.findings), *settings.get("notes", ())]
        categories = [finding.category for finding in self.findings]
        self.identified = not is_weak and IdentificationWarning not in categories

    @property
    def linkage(self) -> dict[str, Any] | None:
        """How records were compared and blocked, if the fit was made from records."""
        return self.model.table.linkage

    @cached_property
    def _probabilities(self) -> Probabilities:  # type: ignore[override]
        rivals = [self.choice.optima[place].params for place in self.choice.rivals]
        replicates = self._replicates if self.cov_type == "bootstrap" else None
        observed = self.covariance if self.cov_type == "nonrobust" else self._observed
        return Probabilities(
            Intervals(self.estimate, self.covariance, observed, rivals, replicates)
        )

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance from the saturated model's."""
        return self.estimate.deviance

    @property
    def deviance_pvalue(self) -> float:
        """Against chi-square. It is NaN if the table is weighted or sparse: see ``gof_test``."""
        is_weighted = self.model.table.is_weighted or self.cov_type == "cluster"
        if (
            not self.df_resid
            or is_weighted
            or is_sparse(self.estimate, self.df_resid + self.df_model + 1)
        ):
            return np.nan
        return float(chdtrc(self.df_resid, max(self.deviance, 0)))

    @property
    def pearson_chi2(self) -> float:
        return self.estimate.pearson_chi2

    @property
    def fittedvalues(self) -> Array:
        """The expected count of each distinct pattern, labelled by the first row that has it."""
        return self.estimate.expected

    @property
    def resid(self) -> Array:
        """Observed less expected counts."""
        return self.model.freq_weights - self.estimate.expected

    @property
    def prevalence(self) -> float:
        """P(M==1) among the rows given, which under blocking are the candidate pairs."""
        if self.model.classes == 1:
            raise DataError("A model with one class has no prevalence.")
        return float(self.estimate.shares[1])

    @property
    def shares(self) -> pd.Series:
        """The share of every class."""
        return pd.Series(self.estimate.shares, name="share").rename_axis("M")

    @property
    def population(self) -> pd.Series:
        """All pairs, before blocking: their number, prevalence and matches, by extrapolation."""
        require_two_classes(self.estimate, "population")
        sizes = self.estimate.class_sizes
        candidates = self.model.table.candidates.sum() * self.prevalence
        values = {
            "prevalence": self.estimate.population_shares[1],
            "pairs": sizes.sum(),
            "matches": sizes[1],
            "matches_lost_to_blocking": max(sizes[1] - candidates, 0),
        }
        return pd.Series(values, name="population")

    def _agreement(self, klass: int, name: str) -> pd.Series:
        require_two_classes(self.estimate, f"{name} (unlike probabilities())")
        return self._probabilities.agreement(klass, method="wald")["estimate"].rename(name)

    @property
    def m(self) -> pd.Series:
        """P(top level | M==1) for each ordered field."""
        return self._agreement(1, "m")

    @property
    def u(self) -> pd.Series:
        """P(top level | M==0) for each ordered field."""
        return self._agreement(0, "u")

    @property
    def on_boundary(self) -> pd.Series:
        """For each parameter, whether it is undetermined because a probability is 0 or 1."""
        return pd.Series(self.covariance.on_boundary, index=self.model.exog_names)

    @cached_property
    def modes(self) -> pd.DataFrame:
        """The distinct optima, best first, and how many starts reached each."""
        rows = []
        for place, optimum in enumerate(self.choice.optima):
            estimate = Estimate(self.model.objective, optimum.params)
            rows.append(
                {
                    "deviance": estimate.deviance,
                    "prevalence": estimate.shares[min(1, self.model.classes - 1)],
                    "starts": optimum.starts,
                    "splits_on": self.choice.splits[place] or "",
                    "chosen": place == self.choice.chosen,
                    "rival": place in self.choice.rivals,
                }
            )
        return pd.DataFrame(rows)

    def probabilities(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Class shares and every level's probability, with standard errors and intervals.

        Parameters
        ----------
        alpha : float, default 0.05
        method : {"auto", "profile", "wald"}
            By default an interval is by profile likelihood where the delta method is in doubt and
            the model is not very large, or from the replicates under ``cov_type="bootstrap"``.

        Returns
        -------
        DataFrame
        """
        return self._probabilities.table(alpha, method)

    def weights(self, alpha: float = 0.05) -> pd.DataFrame:
        """log2(m/u) for every level of every field. They add to the score under independence."""
        require_two_classes(self.estimate, "A match weight")
        return self._probabilities.weights(alpha)

    def accuracy(self, alpha: float = 0.05, method: str = "auto") -> pd.DataFrame:
        """Sensitivity, specificity, predictive values and likelihood ratios of each field."""
        require_two_classes(self.estimate, "accuracy()")
        if error := unknown_positive(self.model.table.fields):
            raise error
        if not self._probabilities.ordered:
            raise DataError("accuracy() needs fields with a positive result, and all are nominal.")
        return self._probabilities.accuracy(alpha, method)

    def profile_interval(self, alpha: float = 0.05, of: str = "prevalence") -> tuple[float, float]:
        """The profile likelihood interval of any probability, named as for ``fixed=``."""
        row = self.estimates(of, alpha, "profile").iloc[0]
        if row["std_err"] < 1e-12:
            raise DataError(f"The {of} is fixed, so it has no interval.")
        return float(row["lower"]), float(row["upper"])

    def predict(self, exog: Any = None, which: str = "probability") -> Any:
        """Score rows of comparisons, by default those that were fitted.

        Parameters
        ----------
        exog : DataFrame, optional
            With the model's fields and covariates, in any order. A Spark DataFrame comes back
            with the predictions as further columns.
        which : {"probability", "score", "posterior", "class"}
            P(M==1 | pattern); log2(m/u); a column for every class's probability, which is also
            what "probability" gives unless there are two classes; or the likeliest class.
        """
        return predict(self.estimate, exog, which, not self._is_void)

    def get_prediction(self, exog: Any = None, alpha: float = 0.05) -> Estimates:
        """P(M==1 | pattern) with its standard error and interval."""
        require_two_classes(self.estimate, "get_prediction()")

        def at(level: float) -> pd.DataFrame:
            frame = prediction_intervals(self.estimate, self.covariance, exog, level)
            return frame.assign(estimate=self.predict(exog).to_numpy())

        return Estimates.of(at, alpha)

    def explain(self, pair: Any) -> pd.Series:
        """One pair's score in bits, split into each field's weight and what dependence adds.

        For a row of a linkage's ``pairs``, a last part is what the rarity of its values adds.
        """
        require_two_classes(self.estimate, "A match score")
        return score_parts(self.estimate, pair)

    def residuals(self) -> pd.DataFrame:
        """Observed against expected counts for each pattern, the worst fitted first."""
        return pattern_residuals(self.estimate)

    @cached_property
    def _unabsorbed(self) -> Estimate:
        is_split = any(note.category is SplitOnFieldWarning for note in self.findings)
        return with_copies_apart(self.estimate) if is_split else self.estimate

    def dependence(
        self, labelled: Any = None, *, labels: Labels | None = None, weights: Any = None
    ) -> pd.DataFrame:
        """For each pair of fields, the association that the model leaves unexplained.

        Parameters
        ----------
        labelled, labels, weights
            Reviewed pairs, as for :meth:`evaluate`. Expected values then come from independence
            within their true classes, as in the paper, and not from this fit.

        Returns
        -------
        DataFrame
            Observed and expected correlation, their difference, the bivariate residual
            (Pearson's chi-square over its degrees of freedom), and a term for the formula.
        """
        if labelled is None:
            return dependence(self._unabsorbed)
        require_two_classes(self.estimate, "Comparing with labels")
        return dependence(self.estimate, read_labelled(self.model.table, labelled, labels, weights))

    def decision_rule(
        self,
        false_match: float | None = None,
        false_nonmatch: float | None = None,
        *,
        false_discovery: float | None = None,
        balance: bool = False,
        probability: float | tuple[float, float] | None = None,
        score: float | tuple[float, float] | None = None,
        randomize: bool = False,
        seed: int = 0,
    ) -> DecisionRule:
        """Fellegi and Sunter's rule: link, review or do not link, by the score.

        With no target it links at probability 0.5. With one, there is one threshold.

        Parameters
        ----------
        false_match : float, optional
            mu: the largest share of non-matches that may be linked.
        false_nonmatch : float, optional
            lambda: the largest share of matches that may be rejected without review.
        false_discovery : float, optional
            In place of ``false_match``: the largest share of links that may be false.
        balance : bool
            One threshold, at which false and missed links are equally many.
        probability, score : float or (lower, upper), optional
            The thresholds themselves.
        randomize : bool
            Decide the patterns at the thresholds by lot, so as to meet the rates exactly.
        seed : int
            For the lot, and for sampling patterns where they are too many to list.
        """
        require_two_classes(self.estimate, "A decision rule")
        targets = Targets(
            false_match, false_nonmatch, false_discovery, balance, probability, score, randomize
        )
        return DecisionRule(self.estimate, self.covariance, targets, seed, self.has_second_class)

    def evaluate(
        self,
        labelled: Any,
        labels: Labels | None = None,
        *,
        weights: Any = None,
        freq_weights: Any = None,
        disputed: Labels | None = None,
        rule: DecisionRule | None = None,
        alpha: float = 0.05,
    ) -> Evaluation:
        """ROC, AUC, precision, recall and calibration on reviewed pairs.

        Parameters
        ----------
        labelled : DataFrame
            The fields and the labels.
        labels : str or pair of str, optional
            As in :func:`lca`. By default ``reviewed_matches`` and ``reviewed_nonmatches``, or the
            one column that can be the label.
        weights : str or array, optional
            Sampling weights: the inverse of each pair's chance of being reviewed.
        freq_weights : str or array, optional
            How many pairs each row stands for. By default a column named ``count``.
        disputed : str or pair of str, optional
            A 1/0 column that marks disputed labels, or columns that count the disputed among
            the matches and the non-matches.
        rule : DecisionRule, optional
            What counts as a link. By default a probability of 0.5 or more.
        """
        require_two_classes(self.estimate, "evaluate()")
        sample = read_labelled(self.model.table, labelled, labels, weights, freq_weights, disputed)
        probability = self.predict(sample.frame).to_numpy()
        linked = probability >= 0.5 if rule is None else rule.classify(sample.frame) == "link"
        scores = np.array([self.estimate.score(sample.rows, floored) for floored in (False, True)])
        return evaluate(
            scores[:, sample.pattern], probability, np.asarray(linked), sample.status, alpha
        )

    def simulate(
        self,
        n: int | None = None,
        *,
        seed: int | None = 0,
        counts: bool = False,
        truth: bool = False,
    ) -> pd.DataFrame:
        """Draw ``n`` pairs from the fit, with the table's covariates, blanks and blocking.

        Parameters
        ----------
        counts : bool
            A row for each pattern, with a ``count`` column, in place of a row for each pair.
        truth : bool
            Add each pair's class as the column ``M``.
        """
        return simulate(self.estimate, round(self.nobs) if n is None else n, seed, counts, truth)
