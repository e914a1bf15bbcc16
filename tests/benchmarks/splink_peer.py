"""Splink on DuckDB, with its library's comparisons and with u and EM sampled for speed."""

import logging

import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

SAMPLED_PAIRS = 1e6


def _comparison(name, kind, records):
    if kind in ("given_name", "surname"):
        return library.NameComparison(name)
    if kind == "date":
        spelling = "%Y-%m-%d" if "-" in records[name].dropna().iloc[0] else "%Y%m%d"
        return library.DateOfBirthComparison(name, input_is_string=True, datetime_format=spelling)
    if kind == "postcode" and not records[name].dropna().iloc[0].isdigit():
        return library.PostcodeComparison(name)
    if kind in ("sex", "category", "place"):
        return library.ExactMatch(name).configure(term_frequency_adjustments=kind != "sex")
    return library.LevenshteinAtThresholds(name, [1, 2] if kind == "identifier" else 1)


def _rule(keys):
    parts = [key.partition(":") for key in keys]
    return block_on(
        *(f"substr({name}, 1, {length})" if length else name for name, _, length in parts)
    )


def trained(case, frames=None, keep_levels=True):
    """On the case's records, or on ``frames`` for a link of two files."""
    frames = frames or [case.records]
    settings = SettingsCreator(
        link_type="dedupe_only" if len(frames) == 1 else "link_only",
        unique_id_column_name="id",
        retain_matching_columns=keep_levels,
        comparisons=[_comparison(name, kind, case.records) for name, kind in case.compare.items()],
        blocking_rules_to_generate_predictions=list(map(_rule, case.block)),
    )
    database = DuckDBAPI()
    linker = Linker(
        [database.register(frame) for frame in frames], settings, log_level=logging.ERROR
    )
    names = list(case.compare)[:2]
    birth = next(name for name, kind in case.compare.items() if kind == "date")
    sure = (
        [_rule([name, birth]) for name in names]
        if len(case.records) < 1000
        else [_rule([*names, birth])]
    )
    linker.training.estimate_probability_two_random_records_match(sure, recall=0.6)
    linker.training.estimate_u_using_random_sampling(max_pairs=SAMPLED_PAIRS, seed=1)
    for keys in case.training:
        sampled = {"max_pairs": SAMPLED_PAIRS} if len(case.records) > 100_000 else {}
        linker.training.estimate_parameters_using_expectation_maximisation(
            _rule(keys), estimate_without_term_frequencies=True, **sampled
        )
    return linker


def links(case, frames=None):
    """From records to clusters. Returns the links at probability 0.5."""
    linker = trained(case, frames, keep_levels=False)
    predictions = linker.inference.predict(threshold_match_probability=0.5)
    linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, 0.5)
    table = predictions.as_duckdbpyrelation().select(
        "id_l as left_id, id_r as right_id, match_weight as score"
    )
    return table.df()
