"""A linkage's own model: what is compared, the blocking rules, and the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lcformula.estimation.blas import one_blas_thread
from lcformula.estimation.search import Optimum
from lcformula.exceptions import BoundaryWarning
from lcformula.inference.checks import OptimumChoice
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.fitted_mixture import CarriedMixture
from lcformula.linkage.model.learned_mixture import POOLED_MATCHES, PRIOR_PAIRS, LearnedMixture
from lcformula.linkage.model.learned_model import LearnedModel, pattern_table
from lcformula.linkage.model.remarks import Remark
from lcformula.linkage.model.saved import describe_linkage
from lcformula.linkage.model.shared_records import meat
from lcformula.linkage.model.training import MOST_ITERATIONS
from lcformula.linkage.schema.schema import Schema
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper


@dataclass(frozen=True, eq=False)
class LinkageModel:
    """A finished fit to records.

    Attributes
    ----------
    rules : list of rules, optional
        Those that the user gave.
    share_missed : float
        The share of the matches that no step of the plan is expected to have compared.
    register_fit : LatentClassResults, optional
        The fit of a register to which newcomers were linked. Their pairs alone would give a worse.
    """

    attempt: Attempt
    rules: Sequence[BlockingRule] | None
    remarks: Sequence[Remark]
    share_missed: float
    source_files: tuple[Path, ...]
    register_fit: LatentClassResults | None = None

    @property
    def schema(self) -> Schema:
        return self.attempt.schema

    @cached_property
    @one_blas_thread()
    def fit(self) -> LatentClassResults:
        """With standard errors. It is built on first use, since links do not need it."""
        if self.register_fit is not None:
            return self.register_fit
        steps = [s for s in self.attempt.evidence.compared.plan.steps if s.makes_candidates]
        training, outcome, pairs = (
            self.attempt.training,
            self.attempt.outcome,
            self.attempt.evidence.table,
        )
        mixture = training.mixture
        assert isinstance(mixture, CarriedMixture | LearnedMixture)
        table = replace(
            pattern_table(pairs, mixture.used, outcome.expected, outcome),
            source_files=self.source_files,
            linkage=describe_linkage(self.schema, self.rules, steps, self.share_missed),
        )
        if isinstance(mixture, LearnedMixture):
            learned = LearnedModel(mixture, table)
            model, params = learned.model, learned.params
        else:
            model, params = mixture.as_model(table)
        non_matches = outcome.expected[:-1].sum()
        params[model.structure.with_role("class")] = math.log(
            (outcome.matches + 1e-3) / (non_matches + 1e-3)
        )
        optimum = Optimum(
            params, model.objective.height(params), 1, training.converged, training.iterations, True
        )
        settings = {
            "optimizer": "em",
            "starts": 0,
            "mode": "default",
            "maxiter": MOST_ITERATIONS,
            "seed": self.attempt.evidence.compared.plan.seed,
            "notes": [remark.text for remark in self.remarks],
            "method": self._method(),
        }
        choice = OptimumChoice((optimum,), (None,), 0, self.attempt.has_matches)
        results = LatentClassResults(model, choice, settings)
        if (bread := results.covariance.bread) is not None:
            matrix = bread @ meat(self.attempt, results.estimate) @ bread
            results._restore_covariance("dyadic", {}, matrix)
        return LatentClassResultsWrapper(results)

    @property
    def notes(self) -> list[str]:
        """The fit's notes, but for those on single coefficients at a boundary."""
        findings = (f.message for f in self.fit.findings if f.category is not BoundaryWarning)
        return [*findings, *(remark.text for remark in self.remarks)]

    def _method(self) -> str:
        table, mixture = self.attempt.evidence.table, self.attempt.training.mixture
        counts = f"The counts are those of {table.counted.sum():,.0f} compared pairs"
        if table.sampled.any():
            counts += (
                f" and of a random sample of {table.sampled.sum():,.0f} others, weighted to stand "
                "for all"
            )
        learned = "The shares of the classes were" if not self.attempt.learns_m else "The model was"
        sentences = [
            f"{counts}.",
            f"{learned} fitted by EM, in which records competed for partners, and a person with k "
            "records counted as k - 1 pairs.",
        ]
        graph = self.attempt.outcome.graph
        if graph.stands_for.max(initial=1) > 1:
            sentences.append(
                f"Of the pairs that could be matches, EM used a weighted sample of "
                f"{len(graph.left):,}, drawn by connected component. The intervals do not allow "
                "for that."
            )
        if isinstance(mixture, LearnedMixture):
            sentences.append(
                "The interactions were chosen from the data as a forest, for which the intervals "
                "do not allow. The matches and each subclass had a prior worth "
                f"{PRIOR_PAIRS:.0f} pairs."
            )
            if len(table.pairs) > 1:
                sentences.append(
                    "Each pair of files had its own share of matches, m and u. Its m was drawn "
                    f"toward the pooled one, which is reported, as by {POOLED_MATCHES} matches."
                )
        elif self.attempt.learns_m:
            sentences.append("The coefficients had weak normal priors.")
        return " ".join(sentences)
