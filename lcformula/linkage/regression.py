"""``linked_glm``: a regression across linked files that corrects for linkage error."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from lcformula._typing import Array
from lcformula.exceptions import DataError, EstimationError, check_choice, warn
from lcformula.files.columns import plain
from lcformula.files.reading import as_frame
from lcformula.formula.covariates import trimmed
from lcformula.linkage.analysis.equations import AcrossFiles, BeingLinked, Equations
from lcformula.linkage.analysis.fitted import LinkedGLMResults, LinkedGLMResultsWrapper
from lcformula.linkage.analysis.partners import Partners, partners_of
from lcformula.linkage.analysis.variables import FormulaVariables, restricted
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.preparation import read_files
from lcformula.linkage.records.coded import keys_of_ids, repeated_id_error
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.review.listed import known_sources
from lcformula.patterns.distinct import places_in
from lcformula.patterns.table import column_of

FAMILIES = {
    "gaussian": families.Gaussian,
    "binomial": families.Binomial,
    "poisson": families.Poisson,
}


def linked_glm(
    formula: str,
    linkage: LinkageResults,
    left: Any,
    right: Any,
    family: Any = None,
    *,
    files: Sequence[Any] | None = None,
    exposure: str | None = None,
) -> LinkedGLMResults:
    """Regress an outcome of one file on covariates of either, allowing for false and missed links.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + C(region)"``, or ``"linked ~ x"`` where having a partner in the other
        file is the outcome. A name that both files have is written ``left.age`` or ``right.age``,
        or for ``resolve`` with the file's name. Formulas are never evaluated.
    linkage : LinkageResults
    left, right : DataFrame, Arrow table or path
        The two files, with their ids and the variables. The file of the outcome may be a subset.
    family : statsmodels family or {"gaussian", "binomial", "poisson"}, optional
        By default Gaussian, or binomial for ``linked``.
    files : pair of str, optional
        Which files of ``resolve`` these are, if it had more than two.
    exposure : str, optional
        For a log link, a column of the outcome's file, such as the years at risk.

    Returns
    -------
    LinkedGLMResults

    Raises
    ------
    DataError
        If a variable is in both files or in neither, or a linking field would bias the result.

    Examples
    --------
    >>> people = lcf.datasets.people(4000)
    >>> cohort, deaths = people[:2000].assign(dose=range(2000)), people[2000:]
    >>> out = lcf.link(cohort, deaths, id="id")
    >>> list(lcf.linked_glm("linked ~ dose", out, cohort, deaths).params.index)
    ['Intercept', 'dose']
    """
    if not isinstance(linkage, LinkageResults):
        raise DataError(
            "linked_glm takes a formula, the results of link or resolve, and two files."
        )
    engine, numbers = linkage._engine, _file_numbers(linkage._engine, files)
    frames = {
        number: read_files([as_frame(file, [source.id])], source.id)[0]
        for number, file in zip(numbers, (left, right), strict=True)
        for source in [engine.schema.sources[number]]
    }
    variables = FormulaVariables(formula, frames, engine.schema, exposure)
    family = _family(family or ("gaussian" if variables.outcome else "binomial"), exposure)
    keys = {number: _keys(frame, number, engine) for number, frame in frames.items()}
    pairs = partners_of(linkage._decision, variables.file, variables.other)
    if not pairs.is_link.any():
        raise DataError("These two files have no links.")
    offset = np.zeros(len(keys[variables.file]))
    if variables.exposure is not None:
        if ((amounts := variables.numbers(variables.exposure)) <= 0).any():
            raise DataError(f"The exposure {exposure!r} must be above 0.")
        offset = np.log(amounts)
    build = _across_files if variables.outcome else _being_linked
    equations, naive, start, rows, nobs = build(linkage, variables, family, keys, pairs, offset)

    people = linkage._decision.people
    places = places_in(people.keys, keys[variables.file][rows])
    persons = np.where(places >= 0, people.clustering.cluster[places], -1 - rows)
    params, covariance = equations.solve(np.append(start, 0), pd.factorize(persons)[0])
    overview = {
        "Formula": formula,
        "Family": f"{type(family).__name__}, {type(family.link).__name__.lower()} link",
        "Records": f"{len(rows):,} of {engine.schema.sources[variables.file].title}",
    }
    if variables.outcome:
        overview["Expected to have a partner"] = f"{nobs:,.0f}"
    return LinkedGLMResultsWrapper(LinkedGLMResults(naive, params, covariance, nobs, overview))


def _file_numbers(engine: Engine, files: Sequence[Any] | None) -> list[int]:
    names = engine.schema.file_names
    if len(names) == 1:
        raise DataError("linked_glm needs a linkage of two files or more.")
    chosen = names if files is None else list(map(str, files))
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise DataError(f"Say which two files these are, as in files={tuple(names[:2])}.")
    for name in chosen:
        check_choice("files", name, names)
    return [names.index(name) for name in chosen]


def _family(family: Any, exposure: str | None) -> Any:
    if isinstance(family, str):
        check_choice("family", family.lower(), FAMILIES)
        family = FAMILIES[family.lower()]()
    if not isinstance(family, families.Gaussian | families.Binomial | families.Poisson):
        raise DataError("family= takes Gaussian(), Binomial() or Poisson() of statsmodels.")
    if exposure is not None and not isinstance(family.link, families.links.Log):
        raise DataError("exposure= needs a log link, as the Poisson family has.")
    return family


def _keys(frame: pd.DataFrame, file: int, engine: Engine) -> pd.Index:
    source = engine.schema.sources[file]
    ids = column_of(frame, source.id)
    keys = pd.Index(keys_of_ids(ids, file))
    known_sources(keys.to_numpy(), ids, engine, source.title)
    if keys.has_duplicates:
        raise repeated_id_error(source, ids[keys.duplicated()].iloc[0])
    return keys


def _are_filled(given: pd.DataFrame) -> Array:
    return np.logical_and.reduce(
        [np.ones(len(given), bool), *(trimmed(plain(given[name])).notna() for name in given)]
    )


def _complete(given: pd.DataFrame, *numbers: Array) -> Array:
    """The rows without a blank."""
    is_complete = _are_filled(given) & np.isfinite(sum(numbers))
    if not is_complete.all():
        warn(f"{(~is_complete).sum():,} records with a blank variable are left out.")
    return np.flatnonzero(is_complete)


def _glm(outcome: pd.Series, design: pd.DataFrame, family: Any, offset: Array) -> Any:
    if (
        len(design) <= design.shape[1]
        or np.linalg.matrix_rank(design / np.abs(design).max().clip(1e-300)) < design.shape[1]
    ):
        raise DataError(
            "The coefficients cannot be told apart: some covariate is constant or repeats others, "
            "or a category has no linked record."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("error", PerfectSeparationWarning)
        try:
            return GLM(outcome, design.reset_index(drop=True), family, offset).fit()
        except PerfectSeparationWarning:
            raise EstimationError("The covariates predict the outcome perfectly.") from None


class _Problem(NamedTuple):
    """The equations, the fit that takes the links as true, a start, and the records' rows."""

    equations: Equations
    naive: Any
    start: Array
    rows: Array
    nobs: float


def _across_files(
    linkage: LinkageResults,
    variables: FormulaVariables,
    family: Any,
    keys: dict[int, pd.Index],
    pairs: Partners,
    offset: Array,
) -> _Problem:
    assert variables.outcome is not None
    outcome = variables.numbers(variables.outcome, isinstance(family, families.Binomial))
    if isinstance(family, families.Poisson) and (outcome < 0).any():
        raise DataError(f"The count {variables.name!r} has values below 0.")
    rows = _complete(variables.of_file(variables.file), outcome, offset)
    outcome, offset, own = outcome[rows], offset[rows], variables.of_file(variables.file, rows)
    pairs = pairs._replace(
        records=keys[variables.file][rows].get_indexer(pairs.records),
        partners=keys[variables.other].get_indexer(pairs.partners),
    )
    # A partner whose covariates are unknown counts as none.
    pairs = pairs.take((pairs.records >= 0) & (pairs.partners >= 0))
    pairs = pairs.take(_are_filled(variables.of_file(variables.other, pairs.partners)))
    theirs = variables.of_file(variables.other, pairs.partners)
    covariates = variables.covariates(own, theirs)
    own_values, their_values = (
        restricted(covariates, t.columns).values(t).reset_index(drop=True) for t in (own, theirs)
    )
    design = covariates.design(
        own_values.iloc[pairs.records].reset_index(drop=True).join(their_values)
    )
    own_design = restricted(covariates, own.columns).design(own_values)

    linked = pairs.records[pairs.is_link]
    naive = _glm(
        pd.Series(outcome[linked], name=variables.name),
        design[pairs.is_link],
        family,
        offset[linked],
    )
    start = np.append(naive.params, _glm(pd.Series(outcome), own_design, family, offset).params)
    equations = AcrossFiles(
        family, outcome, offset, design.to_numpy(), own_design.to_numpy(), pairs
    )
    return _Problem(equations, naive, start, rows, float(pairs.weights.sum()))


def _being_linked(
    linkage: LinkageResults,
    variables: FormulaVariables,
    family: Any,
    keys: dict[int, pd.Index],
    pairs: Partners,
    offset: Array,
) -> _Problem:
    rows = _complete(variables.of_file(variables.file), offset)
    own, size = variables.of_file(variables.file, rows), linkage._engine.sizes[variables.file]
    covariates = variables.covariates(own)
    design = covariates.design(covariates.values(own))
    claimed = pairs.weights.sum()
    lost = claimed * linkage.errors["lost_to_blocking"] / linkage._decision.people.link_count
    unseen = min(lost / max(size - claimed, 1), 0.5)
    places = keys[variables.file][rows].get_indexer(pairs.records) + 1
    found, links = (
        np.bincount(places, part, len(rows) + 1)[1:] for part in (pairs.weights, pairs.is_link)
    )
    naive = _glm(pd.Series(np.minimum(links, 1), name=variables.name), design, family, offset[rows])
    prior = (claimed + unseen * (size - claimed)) / size
    equations = BeingLinked(
        family, found + unseen * (1 - found), prior, offset[rows], design.to_numpy()
    )
    return _Problem(equations, naive, naive.params.to_numpy(), rows, float(len(rows)))
