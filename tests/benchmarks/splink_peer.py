"""Splink, set up in two ways.

The thorough set-up has its library's comparisons for each kind. The fast one has plain thresholds,
and frequencies on names only. Both sample u, and in large files EM, to a million pairs.
"""

import logging

import splink.comparison_level_library as levels
import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

SAMPLED_PAIRS = 1e6


def _fast_comparison(name, kind, case):
    if kind in ("given_name", "surname", "address", "text"):
        return library.JaroWinklerAtThresholds(name, [0.92, 0.8]).configure(
            term_frequency_adjustments=kind in ("given_name", "surname")
        )
    if kind in ("date", "postcode", "phone", "identifier"):
        return library.LevenshteinAtThresholds(name, 1)
    return library.ExactMatch(name)


def _thorough_comparison(name, kind, case):
    records = case.records
    if kind in ("given_name", "surname"):
        return library.NameComparison(name)
    # Without a date, a file has to be linked on text that its sources write very differently.
    if kind == "text" or (kind == "address" and "date" not in case.compare.values()):
        return library.JaroWinklerAtThresholds(name).configure(term_frequency_adjustments=True)
    if kind.startswith("within:"):
        gap = f'abs(try_cast("{name}_l" as double) - try_cast("{name}_r" as double))'
        near = (levels.CustomLevel(f"{gap} <= {most}") for most in kind.split(":")[1:])
        steps = [levels.NullLevel(name), levels.ExactMatchLevel(name), *near, levels.ElseLevel()]
        return library.CustomComparison(steps, name)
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


def cleaned(case):
    """Splink compares values as they are, so public files get what its users would do first."""
    names = [name for name, kind in case.compare.items() if not kind.startswith("within:")]
    text = case.records[names].apply(
        lambda values: (
            values.str.lower().str.replace(r"[\W_]+", " ", regex=True).str.strip().replace("", None)
        )
    )
    return case._replace(records=case.records.assign(**text))


def trained(case, keep_levels=True, setup="thorough", database=None, frames=None):
    """``setup`` is "fast", "thorough", or "given": thorough, with frequencies in EM too."""
    frames = frames or case.files
    comparison = _fast_comparison if setup == "fast" else _thorough_comparison
    settings = SettingsCreator(
        link_type="dedupe_only" if len(frames) == 1 else "link_only",
        unique_id_column_name="id",
        retain_matching_columns=keep_levels,
        comparisons=[comparison(name, kind, case) for name, kind in case.compare.items()],
        blocking_rules_to_generate_predictions=list(map(_rule, case.block)),
    )
    database = database or DuckDBAPI()
    linker = Linker(
        [database.register(frame) for frame in frames], settings, log_level=logging.ERROR
    )
    sure = list(map(_rule, case.sure))
    linker.training.estimate_probability_two_random_records_match(sure, recall=case.recall)
    linker.training.estimate_u_using_random_sampling(max_pairs=SAMPLED_PAIRS, seed=1)
    for keys in case.training:
        sampled = {"max_pairs": SAMPLED_PAIRS} if len(case.records) > 100_000 else {}
        linker.training.estimate_parameters_using_expectation_maximisation(
            _rule(keys), estimate_without_term_frequencies=setup != "given", **sampled
        )
    return linker


def predicted(linker):
    """The links at probability 0.5, and their clusters."""
    predictions = linker.inference.predict(threshold_match_probability=0.5)
    return predictions, linker.clustering.cluster_pairwise_predictions_at_threshold(
        predictions, 0.5
    )


def linkage(case, setup):
    """From records to links and clusters, as pandas DataFrames."""
    predictions, clusters = predicted(trained(case, keep_levels=False, setup=setup))
    links = predictions.as_duckdbpyrelation().select(
        "id_l as left_id, id_r as right_id, match_weight as score"
    )
    return links.df(), clusters.as_duckdbpyrelation().select("id, cluster_id as cluster").df()
