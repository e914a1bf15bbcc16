"""What a fit says of single rows: predictions, match weights, decisions and their evaluation."""

from typing import Any

import numpy as np
import pandas as pd

from lcformula.decision.rule import DecisionRule
from lcformula.decision.thresholds import Targets
from lcformula.diagnostics.evaluation import Evaluation, evaluate_against_labels
from lcformula.diagnostics.labelled import read_labelled_pairs
from lcformula.patterns.counts import Labels
from lcformula.results.estimated import EstimatedResults
from lcformula.results.frames import Estimates, estimates_at
from lcformula.results.prediction import (
    predict,
    prediction_intervals,
    require_two_classes,
    score_parts,
    simulate,
)

# Without a rule, a pair counts as linked if it is at least as likely a match as not.
_LINK_PROBABILITY = 0.5


class ScoringResults(EstimatedResults):
    """The part of a fit that scores rows, decides on pairs and checks them against labels."""

    @property
    def m(self) -> pd.Series:
        """The chance of full agreement among matches, which for a test is its sensitivity.

        It is a Series by field, of P(top level | M==1) for each ordered field. It needs two
        classes. :meth:`probabilities` gives every level, with intervals.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.m.round(2).to_dict()
        {'zip': 0.51, 'tel': 0.28, 'middle_initial': 0.18, 'last_name': 0.94, 'sex': 0.99}
        """
        return self._top_level_probabilities(1, "m")

    @property
    def u(self) -> pd.Series:
        """The chance of full agreement among non-matches, which is one less a test's specificity.

        It is a Series by field, of P(top level | M==0) for each ordered field. It needs two
        classes. :meth:`probabilities` gives every level, with intervals.

        Under ``blocked_on`` it is an extrapolation to all pairs, which takes the formula as true. A
        term among the non-matches that names a blocking field can move it far outside its interval.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.u.round(2).to_dict()
        {'zip': 0.13, 'tel': 0.01, 'middle_initial': 0.06, 'last_name': 0.35, 'sex': 0.9}
        """
        return self._top_level_probabilities(0, "u")

    def _top_level_probabilities(self, klass: int, name: str) -> pd.Series:
        require_two_classes(self.estimate, f"{name} (unlike probabilities())")
        # The intervals are discarded, so the cheapest method will do.
        return self._probabilities.agreement(klass, method="wald")["estimate"].rename(name)

    @property
    def population(self) -> pd.Series:
        """The pairs as they were before blocking, extrapolated from the fit.

        It is a Series of the ``prevalence`` among all pairs, the numbers of ``pairs`` and of
        ``matches``, and the ``matches_lost_to_blocking``. Without blocking it describes the table
        itself. It needs two classes.

        Examples
        --------
        Of 100,000 pairs with 10,000 matches, keep those that agree on one of two fields.

        >>> import lcformula as lcf
        >>> pairs = lcf.Scenario(0.1, m=[0.8] * 5, u=[0.1] * 5).simulate(100_000, counts=True)
        >>> blocked = pairs.query("y1 == 1 or y2 == 1")
        >>> res = lcf.lca("1", blocked, freq_weights="count", blocked_on=[["y1"], ["y2"]]).fit()
        >>> res.population.drop("prevalence").round(-2).to_dict()
        {'pairs': 100100.0, 'matches': 9900.0, 'matches_lost_to_blocking': 400.0}
        """
        require_two_classes(self.estimate, "population")
        class_sizes = self.estimate.class_sizes
        candidate_matches = self.model.table.candidates.sum() * self.prevalence
        values = {
            "prevalence": self.estimate.population_shares[1],
            "pairs": class_sizes.sum(),
            "matches": class_sizes[1],
            "matches_lost_to_blocking": max(class_sizes[1] - candidate_matches, 0),
        }
        return pd.Series(values, name="population")

    def weights(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the match weight of every level of every field, in a model of two classes.

        A weight is log2 of P(level | M==1) / P(level | M==0), in bits. A pair's weights add up to
        its score only if the fields are independent within the classes.

        Parameters
        ----------
        alpha : float, default 0.05
            The Wald intervals have the confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            Indexed by ``field`` and ``level``, with the columns ``estimate``, ``std_err``,
            ``lower`` and ``upper``. A probability near 0 is floored, as in :meth:`predict`, and
            its weight then has no interval.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> res.weights().loc[["zip", "tel"]].round(2)
                     estimate  std_err  lower  upper
        field level
        zip   0         -0.82     0.01  -0.83  -0.81
              1          1.94     0.03   1.89   1.99
        tel   0         -0.45     0.00  -0.46  -0.45
              1          4.92     0.15   4.63   5.20
        """
        require_two_classes(self.estimate, "A match weight")
        return self._probabilities.weights(alpha)

    def predict(self, exog: Any = None, which: str = "probability") -> Any:
        """Predict the class of each row, from its fields and covariates.

        Parameters
        ----------
        exog : DataFrame, dict, Series, path or Spark DataFrame, optional
            Rows with the model's fields and covariates, or one row as a dict or Series. Other
            columns are ignored. By default the rows that were fitted, less any that were dropped.
        which : {"probability", "score", "posterior", "class"}, default "probability"
            What to predict:

            - "probability": that of ``M==1``. Unless there are two classes, it is as "posterior".
            - "score": log2 of P(pattern | M==1) / P(pattern | M==0), in bits. It needs two
              classes, and does not use the covariates.
            - "posterior": the probability of each class, in the columns ``M==0``, ``M==1``, ...
            - "class": the number of the likeliest class.

        Returns
        -------
        Series, DataFrame or Spark DataFrame
            With the index of the rows. A Spark DataFrame comes back with the predictions as
            further columns.

        Raises
        ------
        DataError
            If a column is lacking, a field has a level that the model does not know, or a
            covariate is blank.

        See Also
        --------
        get_prediction : The probability with its interval.
        decision_rule : Turn scores into links.

        Notes
        -----
        A level that never occurs in a class counts as if it had been seen half a time, so that no
        one field can overrule all the others. The ``labels`` of a row are not used. If a table of
        pairs shows no second class, every probability and score is 0.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> people = {"pcr": [1, 1, 0], "elisa": [1, 0, 0], "rapid": [None, 0, 0]}
        >>> res.predict(people).round(2).tolist()
        [0.99, 0.38, 0.0]
        >>> res.predict(which="class").value_counts().to_dict()
        {0: 697, 1: 303}
        """
        return predict(self.estimate, exog, which, has_second_class=not self._is_void)

    def get_prediction(self, exog: Any = None, alpha: float = 0.05) -> Estimates:
        """Predict each row's probability of ``M==1`` with an interval, in a model of two classes.

        Parameters
        ----------
        exog : DataFrame, dict, Series or path, optional
            Rows as for :meth:`predict`. By default those that were fitted.
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``. They use the delta method on the log
            odds.

        Returns
        -------
        Estimates
            A DataFrame with the index of the rows, and the columns ``estimate``, ``std_err``,
            ``lower`` and ``upper``.

        Examples
        --------
        >>> import lcformula as lcf
        >>> sensitivity = {"pcr": 0.9, "elisa": 0.8, "rapid": 0.7}
        >>> study = lcf.Scenario(0.3, m=sensitivity, u=[0.05, 0.1, 0.1]).simulate(1000)
        >>> res = lcf.lca("1", study).fit()
        >>> res.get_prediction({"pcr": 1, "elisa": 0, "rapid": 0}).round(2)
           estimate  std_err  lower  upper
        0      0.38     0.12   0.18   0.63
        """
        require_two_classes(self.estimate, "get_prediction()")

        def table_at(alpha: float) -> pd.DataFrame:
            intervals = prediction_intervals(self.estimate, self.covariance, exog, alpha)
            # The intervals know nothing of floors, so the estimate is replaced by that of predict.
            return intervals.assign(estimate=self.predict(exog).to_numpy())

        return estimates_at(table_at, alpha)

    def explain(self, pair: Any) -> pd.Series:
        """Split one pair's score into the part of each field, in a model of two classes.

        Parameters
        ----------
        pair : dict, Series or DataFrame of one row
            The level of each field, or None for a blank.

        Returns
        -------
        Series
            Bits that add up to the score. Each field's weight is labelled as in ``"zip = 1"``.
            ``"dependence"`` is what the formula's terms add, if it has any. For a row of a
            linkage's ``pairs``, ``"value frequencies"`` is the rest of that row's score, which
            comes from how rare its values are.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> pair = {"zip": 1, "tel": 1, "middle_initial": None, "last_name": 0, "sex": 1}
        >>> res.explain(pair).round(1)
        zip = 1                     1.9
        tel = 1                     4.9
        middle_initial (missing)    0.0
        last_name = 0              -3.5
        sex = 1                     0.1
        dependence                  0.7
        Name: bits, dtype: float64
        """
        require_two_classes(self.estimate, "A match score")
        return score_parts(self.estimate, pair)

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
        """Find Fellegi and Sunter's rule: link, review or reject each pair by its score.

        With no target, the rule links at probability 0.5. One target gives one threshold. A limit
        on false links together with ``false_nonmatch`` gives two, with review between them. The
        model must have two classes.

        Parameters
        ----------
        false_match : float, optional
            The largest share of the non-matches that may be linked (mu).
        false_nonmatch : float, optional
            The largest share of the matches that may be rejected without review (lambda).
        false_discovery : float, optional
            In place of ``false_match``, the largest share of the links that may be false.
        balance : bool, default False
            Whether to set one threshold, at which false and missed links are equally many.
        probability : float or tuple of float, optional
            In place of a target, the threshold as a probability, or the lower and the upper one.
        score : float or tuple of float, optional
            As ``probability``, in bits.
        randomize : bool, default False
            Whether to decide the patterns at the thresholds by lot, to meet the rates exactly.
        seed : int, default 0
            The seed of the lot, and of the sample of patterns if they are too many to list.

        Returns
        -------
        DecisionRule
            With the thresholds ``lower`` and ``upper``, the error ``rates()`` that the model
            expects, and ``classify()``.

        Raises
        ------
        DecisionError
            If no rule can meet a rate. The message gives the rate that can be met.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> rule = res.decision_rule(false_match=0.05, false_nonmatch=0.01)
        >>> print(f"{rule.lower:.1f} to {rule.upper:.1f} bits: {rule.review_load:,.0f} to review")
        -4.9 to 2.5 bits: 311,103 to review
        >>> rule.classify(table.iloc[[0, 3, 31]]).tolist()
        ['nonlink', 'review', 'link']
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
        """Check a fit of two classes against rows whose true class is known.

        Parameters
        ----------
        labelled : DataFrame, Arrow table or path
            The fields, any covariates and the labels.
        labels : str or pair of str, optional
            A column of 1, 0 and blanks, or two columns that count each row's matches and
            non-matches. By default ``reviewed_matches`` and ``reviewed_nonmatches``, or else the
            one column that can be the label.
        weights : str or array_like, optional
            The inverse of each row's chance of being labelled, if the chances were unequal.
        freq_weights : str or array_like, optional
            With one column of labels, how many pairs each row stands for. By default a column
            named ``count``, if there is one.
        disputed : str or pair of str, optional
            A column of 1 and 0 that marks the labels on which reviewers disagreed, or two columns
            that count those among the matches and the non-matches. The result's ``rulings`` then
            repeat the evaluation with them reversed, all non-matches, and all matches.
        rule : DecisionRule, optional
            What counts as a link. By default a probability of 0.5 or more does.
        alpha : float, default 0.05
            The intervals have the confidence ``1 - alpha``.

        Returns
        -------
        Evaluation
            With ``auc``, ``precision`` and ``recall``, their intervals in ``metrics``, and the
            tables ``roc`` and ``calibration``.

        Raises
        ------
        DataError
            If the labels cannot be found, or do not include both classes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> cancer = lcf.datasets.load("cancer_lnsex")
        >>> res = lcf.lca("1", cancer.data, freq_weights="count").fit()
        >>> evaluation = res.evaluate(cancer.review)
        >>> round(evaluation.precision, 4), round(evaluation.recall, 4)
        (0.9997, 0.9969)
        """
        require_two_classes(self.estimate, "evaluate()")
        sample = read_labelled_pairs(
            self.model.table, labelled, labels, weights, freq_weights, disputed
        )
        probability = self.predict(sample.frame).to_numpy()
        if rule is None:
            is_linked = probability >= _LINK_PROBABILITY
        else:
            is_linked = np.asarray(rule.classify(sample.frame) == "link")
        scores = np.array([self.estimate.score(sample.rows, floored) for floored in (False, True)])
        return evaluate_against_labels(
            scores[:, sample.pattern_of_row], probability, is_linked, sample.label_counts, alpha
        )

    def simulate(
        self,
        n: int | None = None,
        *,
        seed: int | None = 0,
        counts: bool = False,
        truth: bool = False,
    ) -> pd.DataFrame:
        """Draw new observations from the fit, with the table's covariates, blanks and blocking.

        Parameters
        ----------
        n : int, optional
            The number of observations. By default it is ``nobs``.
        seed : int or None, default 0
            The seed of the random draws. None gives other draws each time.
        counts : bool, default False
            Whether to give a row for each pattern, with a ``count`` column, in place of a row for
            each observation.
        truth : bool, default False
            Whether to add the true class as the column ``M``.

        Returns
        -------
        DataFrame
            The fields and covariates, in a form that :func:`lca` takes.

        Examples
        --------
        >>> import lcformula as lcf
        >>> table = lcf.datasets.load("hospital_ssn").data
        >>> res = lcf.lca("zip:tel | M==1", table, freq_weights="count").fit()
        >>> pairs = res.simulate(10_000, truth=True)
        >>> list(pairs.columns)
        ['zip', 'tel', 'middle_initial', 'last_name', 'sex', 'M']
        >>> print(pairs["M"].mean().round(2))
        0.86
        """
        return simulate(self.estimate, round(self.nobs) if n is None else n, seed, counts, truth)
