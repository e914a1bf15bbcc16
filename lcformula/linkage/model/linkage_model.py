"""The finished fit of a linkage, and the statsmodels results that describe it."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lcformula._typing import Array
from lcformula.estimation.blas import one_blas_thread
from lcformula.estimation.search import Optimum
from lcformula.exceptions import BoundaryWarning
from lcformula.inference.checks import OptimumChoice
from lcformula.linkage.blocking.keys import BlockingRule
from lcformula.linkage.model.attempts import Attempt
from lcformula.linkage.model.count_table import final_table
from lcformula.linkage.model.fitted_mixture import CarriedMixture, FormulaMixture
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.learned_model import LearnedModel
from lcformula.linkage.model.remarks import Remark, describe_method
from lcformula.linkage.model.safeguards import LEAST_COMPONENT_SIZE
from lcformula.linkage.model.saved import describe_linkage
from lcformula.linkage.model.shared_records import dyadic_meat
from lcformula.linkage.model.training import MOST_ITERATIONS
from lcformula.linkage.schema.schema import Schema
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults, LatentClassResultsWrapper


@dataclass(frozen=True, eq=False)
class LinkageModel:
    """A fit to records that has passed its checks.

    Attributes
    ----------
    attempt : Attempt
        The run of EM that was kept.
    rules : list of rules, optional
        The blocking rules that the user gave.
    remarks : list of Remark
        What the reader must be told of the fit.
    share_missed : float
        The share of the matches that no step of the plan is expected to have compared.
    source_files : tuple of Path
        The inputs, which no output may replace.
    describe_records : callable
        It returns what the model file says of the records. That takes a pass over them.
    register_fit : LatentClassResults, optional
        The fit of the register to which newcomers were linked. It is reported as ``fit``, since the
        newcomers' pairs alone would give a worse one.
    """

    attempt: Attempt
    rules: Sequence[BlockingRule] | None
    remarks: Sequence[Remark]
    share_missed: float
    source_files: tuple[Path, ...]
    describe_records: Callable[[], dict[str, Any]]
    register_fit: LatentClassResults | None = None

    @property
    def schema(self) -> Schema:
        """The fields and files."""
        return self.attempt.schema

    @cached_property
    @one_blas_thread()
    def fit(self) -> LatentClassResults:
        """The results with standard errors. They are built on first use, since links need none."""
        if self.register_fit is not None:
            return _with_records(self.register_fit, self.describe_records())
        attempt, training = self.attempt, self.attempt.training
        model, params = self._latent_class_model()
        optimum = Optimum(
            params,
            model.objective.penalised_llf(params),
            starts=1,
            converged=training.converged,
            iterations=training.iterations,
            in_order=True,
        )
        choice = OptimumChoice((optimum,), (None,), 0, attempt.has_matches)
        settings = {
            "optimizer": "em",
            "starts": 0,
            "mode": "default",
            "maxiter": MOST_ITERATIONS,
            "seed": attempt.evidence.compared.plan.seed,
            "notes": [remark.text for remark in self.remarks],
            "method": describe_method(attempt),
        }
        results = LatentClassResults(model, choice, settings)
        if (bread := results.covariance.bread) is not None:
            sandwich = bread @ dyadic_meat(attempt, results.estimate) @ bread
            results._adopt_covariance("dyadic", {}, sandwich)
        return LatentClassResultsWrapper(results)

    def _latent_class_model(self) -> tuple[LatentClassModel, Array]:
        """A model of the counts of all pairs, and the coefficients that EM arrived at."""
        evidence, state = self.attempt.evidence, self.attempt.final_state
        mixture = self.attempt.training.mixture
        assert isinstance(mixture, LearnedMixture | CarriedMixture | FormulaMixture)
        steps = [step for step in evidence.compared.plan.steps if step.makes_candidates]
        linkage = describe_linkage(self.schema, self.rules, steps, self.share_missed)
        table = replace(
            final_table(evidence.table, mixture.used_fields, state),
            source_files=self.source_files,
            linkage=linkage | {"records": self.describe_records()},
        )
        if isinstance(mixture, LearnedMixture):
            learned = LearnedModel(mixture, table)
            model, params = learned.model, learned.params
        else:
            model, params = mixture.as_model(table)
        matches = state.matches + LEAST_COMPONENT_SIZE
        non_matches = state.expected[:-1].sum() + LEAST_COMPONENT_SIZE
        params[model.structure.with_role("class")] = math.log(matches / non_matches)
        return model, params

    @property
    def notes(self) -> list[str]:
        """The fit's notes and the remarks, less those on single coefficients at a boundary."""
        findings = [
            finding.message
            for finding in self.fit.findings
            if finding.category is not BoundaryWarning
        ]
        return findings + [remark.text for remark in self.remarks]


def _with_records(fit: LatentClassResults, records: dict[str, Any]) -> LatentClassResults:
    """A copy of a register's fit that describes the records as they now are."""
    results = copy(fit._results)
    results.model = copy(results.model)
    linkage = results.linkage | {"records": records}
    results.model.table = replace(results.model.table, linkage=linkage)
    return LatentClassResultsWrapper(results)
