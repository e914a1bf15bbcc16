"""``linked_glm``: a regression across linked files that corrects for linkage error."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from statsmodels.genmod import families

from lcformula.exceptions import DataError, check_choice
from lcformula.files.reading import as_frame
from lcformula.linkage.analysis.fitted import LinkedGLMResults, LinkedGLMResultsWrapper
from lcformula.linkage.analysis.partners import person_numbers, possible_partners
from lcformula.linkage.analysis.problems import across_files_problem, being_linked_problem
from lcformula.linkage.analysis.variables import FormulaVariables
from lcformula.linkage.engines.interface import Engine
from lcformula.linkage.preparation import with_text_headers
from lcformula.linkage.records.ids import keys_of_ids, repeated_id_error
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.review.listed import require_records
from lcformula.patterns.table import column_of

_FAMILIES = {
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

    A regression that takes the links as true has its slopes pulled toward 0 by the false ones.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + C(region)"``, or ``"linked ~ x"`` where having a partner in the other
        file is the outcome, as with a registry of deaths. A name that both files have is written
        ``left.age`` or ``right.age``, or for :func:`resolve` with the file's name. Terms are
        patsy's, but nothing is evaluated: ``C()`` is the only function, so add a transformed
        variable to its file as a column.
    linkage : LinkageResults
        What :func:`link` or :func:`resolve` returned for these files.
    left, right : DataFrame, Arrow table or path
        The two files, with their ids and the variables. The file of the outcome may be a subset.
        Its records with a blank variable are left out, with a warning. A partner with a blank
        covariate counts as no partner.
    family : statsmodels family or {"gaussian", "binomial", "poisson"}, optional
        By default Gaussian, or binomial for ``linked``, where "poisson" gives risk ratios. One of
        these three families of statsmodels may have another link. A binomial outcome is 0 and 1,
        or no and yes.
    files : pair of str, optional
        The names of ``left`` and ``right``. They are needed if :func:`resolve` had over two files.
    exposure : str, optional
        For a log link, a column of the outcome's file, such as the years at risk.

    Returns
    -------
    LinkedGLMResults
        It has ``params``, ``bse``, ``conf_int()`` and ``summary()``, and as ``naive`` the fit that
        takes the links as true.

    Raises
    ------
    FormulaError
        If the formula cannot be read, or names a variable that neither file has.
    DataError
        If a variable is in both files, the coefficients are not identified, or the result would be
        biased. That is so for an outcome that is a linking field; for a linking field of the
        partner's file that the outcome's file has too; and, with ``linked``, for any variable of
        the partner's file.
    EstimationError
        If there is no finite estimate, as when a covariate separates the outcomes.

    Notes
    -----
    The mean of a record's outcome is the mean under each possible partner's covariates, weighted
    by that partner's probability. The remaining weight goes to a regression on the covariates of
    the record's own file. The estimating equations assume only this mean, and the standard errors
    are a sandwich in which the records of one cluster are dependent. The log odds of all partners
    get a common shift, which has a normal prior with the standard deviation 0.35.

    For ``linked``, the linkage acts as a diagnostic test. Each record's likelihood ratio and its
    fitted risk give the chance that it has a partner, and that chance is its outcome. The intercept
    is only as good as the linkage's count of its missed links.

    The outcome is assumed not to affect how well a record can be linked. False links that the
    linkage is sure of still bias the result.

    Examples
    --------
    A dose is in one file and a blood pressure in the other. The true slope is 2.

    >>> import numpy as np
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000, duplicates=0.5)
    >>> dose = people["person"] % 10
    >>> pressure = 120 + 2 * dose + np.random.default_rng(0).normal(size=1000)
    >>> cohort, clinic = people.assign(dose=dose)[:500], people.assign(pressure=pressure)[500:]
    >>> out = lcf.link(cohort, clinic, id="id")
    >>> lcf.linked_glm("pressure ~ dose", out, cohort, clinic).params.round(1)
    Intercept    119.8
    dose           2.0
    dtype: float64
    """
    if not isinstance(linkage, LinkageResults):
        raise DataError(
            "linked_glm takes a formula, the results of link or resolve, and two files."
        )
    finished = linkage._linkage
    engine = finished.engine
    frames = {
        number: with_text_headers(as_frame(file, [engine.schema.sources[number].id]))
        for number, file in zip(_file_numbers(engine, files), (left, right), strict=True)
    }
    variables = FormulaVariables(formula, frames, engine.schema, exposure)
    family = _read_family(family or ("gaussian" if variables.outcome else "binomial"), exposure)
    keys = {number: _record_keys(frame, number, engine) for number, frame in frames.items()}
    pairs = possible_partners(finished.judge.decision, variables.file, variables.partner_file)
    if not pairs.is_link.any():
        raise DataError("These two files have no links.")

    if variables.outcome:
        problem = across_files_problem(variables, family, keys, pairs, variables.offset())
    else:
        problem = being_linked_problem(
            variables,
            family,
            keys[variables.file],
            pairs,
            variables.offset(),
            file_size=engine.sizes[variables.file],
            lost_matches=finished.errors["lost_to_blocking"],
            link_count=finished.people.link_count,
        )
    persons = person_numbers(finished.people, keys[variables.file][problem.rows].to_numpy())
    params, covariance = problem.equations.solve(problem.start, pd.factorize(persons)[0])

    overview = {
        "Formula": formula,
        "Family": f"{type(family).__name__}, {type(family.link).__name__.lower()} link",
        "Records": f"{len(problem.rows):,} of {engine.schema.sources[variables.file].title}",
    }
    if variables.outcome:
        overview["Expected to have a partner"] = f"{problem.nobs:,.0f}"
    results = LinkedGLMResults(problem.naive, params, covariance, problem.nobs, overview)
    return LinkedGLMResultsWrapper(results)


def _file_numbers(engine: Engine, files: Sequence[Any] | None) -> list[int]:
    """The numbers that the linkage gave to the regression's two files."""
    known_names = engine.schema.file_names
    if len(known_names) == 1:
        raise DataError("linked_glm needs a linkage of two files or more.")
    names = known_names if files is None else list(map(str, files))
    if len(names) != 2 or names[0] == names[1]:
        raise DataError(f"Say which two files these are, as in files={tuple(known_names[:2])}.")
    for name in names:
        check_choice("files", name, known_names)
    return [known_names.index(name) for name in names]


def _read_family(family: Any, exposure: str | None) -> Any:
    if isinstance(family, str):
        check_choice("family", family.lower(), _FAMILIES)
        family = _FAMILIES[family.lower()]()
    if not isinstance(family, families.Gaussian | families.Binomial | families.Poisson):
        raise DataError("family= takes Gaussian(), Binomial() or Poisson() of statsmodels.")
    if exposure is not None and not isinstance(family.link, families.links.Log):
        raise DataError("exposure= needs a log link, as the Poisson family has.")
    return family


def _record_keys(frame: pd.DataFrame, file: int, engine: Engine) -> pd.Index:
    """The key of each row, whose id must be one of the linked file's and must not be repeated."""
    source = engine.schema.sources[file]
    ids = column_of(frame, source.id)
    keys = pd.Index(keys_of_ids(ids, file))
    require_records(keys.to_numpy(), ids, engine, source.title)
    if keys.has_duplicates:
        raise repeated_id_error(source, ids[keys.duplicated()].iloc[0])
    return keys
