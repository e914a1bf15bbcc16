"""What a linkage expects in all: its errors, its people, and its matches by pair of files."""

import numpy as np
import pandas as pd
from scipy.special import expit

from lcformula._typing import Array
from lcformula.inference.covariance import critical_value
from lcformula.linkage.model.learned_mixture import LearnedMixture
from lcformula.linkage.model.linkage_model import LinkageModel
from lcformula.linkage.model.scoring import Margins
from lcformula.linkage.model.variation import Variation
from lcformula.linkage.resolve.decision import Decision
from lcformula.linkage.resolve.doubts import Doubts
from lcformula.linkage.resolve.people import People

_DRAWS, _MOST_JOINTS = 1000, 5000


def expected_errors(model: LinkageModel, decision: Decision) -> pd.Series:
    outcome, people = model.attempt.outcome, decision.people
    graph, is_extra = outcome.graph, ~outcome.graph.is_candidate
    # Pairs that were compared for the fit alone show most of what the user's rules lose.
    is_linked = people.are_linked(
        graph.keys[graph.left[is_extra]], graph.keys[graph.right[is_extra]]
    )
    seen = expit(outcome.beliefs.log_odds[is_extra][~is_linked]).sum()
    # In a larger cluster, a record is lost only if all of its pairs are.
    missed, sizes = model.share_missed, people.cluster_sizes.astype(float)
    unseen = (seen * missed + sizes * (sizes - 1) / 2 @ missed ** (sizes - 1)) / max(
        1 - missed, 0.1
    )
    values = {
        "false_links": decision.false_links,
        "missed_among_candidates": decision.missed,
        "lost_to_blocking": seen + unseen,
    }
    return pd.Series(values, name="expected pairs")


def count_people(
    model: LinkageModel,
    decision: Decision,
    doubts: Doubts,
    errors: pd.Series,
    records: int,
    alpha: float,
) -> pd.Series:
    clusters = records - (decision.people.cluster_sizes - 1).sum()
    critical_value(alpha)
    rng, count = np.random.default_rng(0), len(doubts.probability)
    # A sample of the joints shows how the parameters move their total.
    chosen = rng.permutation(count)[:_MOST_JOINTS]
    variation = Variation(model, doubts.pairs[chosen], doubts.claimed[chosen] > 0.5)
    totals = np.array([doubts.under(variation.draw(rng), chosen).sum() for _ in range(_DRAWS)])
    moves = (totals - doubts.probability[chosen].sum()) * count / max(len(chosen), 1)
    # A lost match is no more than an extrapolation, so its spread is taken to be its size.
    lost = errors["lost_to_blocking"] * (records - clusters) / max(decision.people.link_count, 1)
    variance = doubts.probability @ (1 - doubts.claimed) + lost**2
    merges = (
        doubts.probability.sum() + lost + moves + np.sqrt(variance) * rng.standard_normal(_DRAWS)
    )
    people = np.minimum(clusters + doubts.is_made.sum() - merges, records)
    lower, estimate, upper = np.quantile(people, [alpha / 2, 0.5, 1 - alpha / 2]).round()
    values = {"clusters": clusters, "estimate": estimate, "lower": lower, "upper": upper}
    return pd.Series(values, name="people")


def links_by_stratum(people: People) -> Array:
    return people.pairing.counts(people.members_by_file()).sum(axis=1).astype(int)


def by_files(model: LinkageModel, people: People) -> pd.DataFrame:
    attempt, schema = model.attempt, model.schema
    names = [(schema.file_names[a], schema.file_names[b]) for a, b in schema.pairing.strata]
    table = pd.DataFrame(
        {"links": links_by_stratum(people)},
        pd.MultiIndex.from_tuples(names, names=["left_file", "right_file"]),
    )
    if not attempt.has_matches or not isinstance(attempt.training.mixture, LearnedMixture):
        return table
    m = np.array(
        [
            [levels[-1] for levels in Margins.of(attempt.training.mixture, schema, n).matches]
            for n in range(len(names))
        ]
    )
    # A pair of files has no m of its own where it has no links, or where one lacks the field.
    pairs = attempt.evidence.table
    is_seen = [pairs.by_stratum(codes >= 0) > 0 for codes in pairs.patterns.codes.T]
    m[~np.transpose(is_seen) | (table[["links"]].to_numpy() == 0)] = np.nan
    return table.assign(**{f"m({name})": m[:, j] for j, name in enumerate(schema.names)})
