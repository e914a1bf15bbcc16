"""``resolve``, and its special cases ``dedupe`` and ``link``: every step in one call."""

from collections.abc import Mapping
from typing import Any

from lcformula.exceptions import DataError
from lcformula.linkage.option_docs import with_option_docs
from lcformula.linkage.pipeline import Linker
from lcformula.linkage.preparation import are_named_files
from lcformula.linkage.records.date_styles import DateOrder
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.schema.sources import Name


@with_option_docs
def dedupe(
    records: Any,
    *,
    id: str,
    compare: Mapping[Name, Any] | None = None,
    block: Any = None,
    formula: str | None = None,
    rule: Any = None,
    previous: Any = None,
    rulings: Any = None,
    term_frequency: Any = True,
    model: Any = None,
    date_order: str | None = None,
    nicknames: Any = None,
    placeholders: Any = None,
    max_pairs: int | None = None,
    threads: int | None = None,
    seed: int = 0,
) -> LinkageResults:
    """Find the records of one file that belong to the same person.

    The columns are cleaned, candidate pairs are chosen and compared, a latent class model is fitted
    to them without labels, and the records are joined into clusters. Only ``id`` has to be given.

    Parameters
    ----------
    records : DataFrame, Arrow table, path or Spark DataFrame
        A row for each record. A path may lead to a CSV, Excel, Parquet, Stata, SAS or SPSS file.
    id : str
        The column that identifies a record. Its values may be of any type, and must be unique.
    $compare
    $block
    $formula
    $rule
    $previous
    $rulings
    $term_frequency
    $model
    $date_order
    $nicknames
    $placeholders
    $max_pairs
    $threads
    $seed

    Returns
    -------
    LinkageResults
        Its ``clusters`` has each record's ``id``, ``cluster`` and ``probability``, and its
        ``links`` has the pairs within clusters. Print it for a summary, and ``save`` it to a
        folder.

    Raises
    ------
    $raises

    See Also
    --------
    link : Link two files.
    resolve : Link any number of files, and find the duplicates within them.
    Linker : The same work, one step at a time.

    Notes
    -----
    $comparison_notes

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> out = lcf.dedupe(people, id="id")
    >>> out.clusters["cluster"].nunique(), people["person"].nunique()
    (805, 800)
    >>> out.links.head(2).round(1)
       left_id  right_id  score  probability
    0        2       166   24.4          1.0
    1        7       242   22.4          1.0

    With comparisons, blocking rules and a band for clerical review of your own:

    >>> out = lcf.dedupe(
    ...     people,
    ...     id="id",
    ...     compare={"first": "given_name", "last": "surname", "dob": "date", "zip": "postcode"},
    ...     block=[["dob"], [lcf.Phonetic("last"), "zip"]],
    ...     rule={"probability": (0.2, 0.95)},
    ... )
    >>> len(out.links), len(out.review)
    (205, 13)

    A register keeps its cluster names as records are added:

    >>> lcf.dedupe(people[:900], id="id").save("register")
    >>> out = lcf.dedupe(people, id="id", previous="register")
    >>> len(out.changes)
    0
    >>> out.save("register")
    """
    return link(
        records,
        None,
        id=id,
        compare=compare,
        block=block,
        formula=formula,
        rule=rule,
        previous=previous,
        rulings=rulings,
        term_frequency=term_frequency,
        model=model,
        date_order=date_order,
        nicknames=nicknames,
        placeholders=placeholders,
        max_pairs=max_pairs,
        threads=threads,
        seed=seed,
    )


@with_option_docs
def link(
    left: Any,
    right: Any,
    *,
    id: Name,
    compare: Mapping[Name, Any] | None = None,
    block: Any = None,
    formula: str | None = None,
    rule: Any = None,
    one_to_one: bool = False,
    previous: Any = None,
    rulings: Any = None,
    term_frequency: Any = True,
    model: Any = None,
    date_order: DateOrder = None,
    nicknames: Any = None,
    placeholders: Any = None,
    max_pairs: int | None = None,
    threads: int | None = None,
    seed: int = 0,
) -> LinkageResults:
    """Find the records of two files that belong to the same person.

    The columns are cleaned, candidate pairs are chosen and compared, a latent class model is fitted
    to them without labels, and the records are joined into clusters. Only ``id`` has to be given.
    Records of the same file are not compared with each other.

    A column that the files name differently is written as a pair of names, in ``id``, ``compare``
    and ``block`` alike: ``{("last", "family_name"): "surname"}``, or for one column against two,
    ``{("name", "first+last"): "full_name"}``.

    Parameters
    ----------
    left, right : DataFrame, Arrow table, path or Spark DataFrame
        A row for each record. A path may lead to a CSV, Excel, Parquet, Stata, SAS or SPSS file.
        Either both files are on Spark, or neither is.
    id : str or pair of str
        The column that identifies a record. Its values may be of any type, and must be unique
        within each file.
    $compare
    $block
    $formula
    $rule
    $one_to_one
    $previous
    $rulings
    $term_frequency
    $model
    $date_order
    $nicknames
    $placeholders
    $max_pairs
    $threads
    $seed

    Returns
    -------
    LinkageResults
        Its ``links`` has each linked pair's ``left_id``, ``right_id``, ``score`` and
        ``probability``, and its ``clusters`` has each record's ``file``, ``id``, ``cluster`` and
        ``probability``. Print it for a summary, and ``save`` it to a folder.

    Raises
    ------
    $raises

    See Also
    --------
    dedupe : Find the duplicates within one file.
    resolve : Link any number of files, and find the duplicates within them.
    linked_glm : Regress across the linked files, allowing for false and missed links.
    Linker : The same work, one step at a time.

    Notes
    -----
    $comparison_notes

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> cohort = people[:500].drop_duplicates("person")
    >>> registry = people[500:].drop_duplicates("person").rename(columns={"last": "family_name"})
    >>> out = lcf.link(cohort, registry, id="id", one_to_one=True)
    >>> out.links.head(2).round(1)
       left_id  right_id  score  probability
    0        8       729   24.0          1.0
    1       12       522   27.4          1.0

    The links lead from each member of the cohort to any record in the registry:

    >>> partner = out.links.set_index("left_id")["right_id"]
    >>> cohort = cohort.assign(registry_id=cohort["id"].map(partner))
    >>> len(cohort), int(cohort["registry_id"].count())
    (435, 93)

    With comparisons and blocking rules of your own, and at most 1% of false links expected:

    >>> surname = ("last", "family_name")
    >>> out = lcf.link(
    ...     cohort,
    ...     registry,
    ...     id="id",
    ...     compare={"first": "given_name", surname: "surname", "dob": "date", "zip": "postcode"},
    ...     block=[["dob"], [lcf.Prefix(surname, 3), "zip"]],
    ...     rule={"false_discovery": 0.01},
    ... )
    >>> len(out.links)
    89
    """
    linker = Linker(
        left,
        right,
        id=id,
        compare=compare,
        one_to_one=one_to_one,
        previous=previous,
        rulings=rulings,
        term_frequency=term_frequency,
        model=model,
        date_order=date_order,
        nicknames=nicknames,
        placeholders=placeholders,
        threads=threads,
        seed=seed,
    )
    return linker.run(block, max_pairs, formula, rule)


@with_option_docs
def resolve(
    files: Mapping[Any, Any],
    *,
    id: Name | Mapping[Any, str],
    unique: Any = None,
    compare: Mapping[Name, Any] | None = None,
    block: Any = None,
    formula: str | None = None,
    rule: Any = None,
    previous: Any = None,
    rulings: Any = None,
    term_frequency: Any = True,
    model: Any = None,
    date_order: DateOrder | Mapping[Any, str] = None,
    nicknames: Any = None,
    placeholders: Any = None,
    max_pairs: int | None = None,
    threads: int | None = None,
    seed: int = 0,
) -> LinkageResults:
    """Find the records of any number of files that belong to the same person.

    The columns are cleaned, candidate pairs are chosen and compared, a latent class model is fitted
    to them without labels, and the records are joined into clusters. Only ``id`` has to be given.
    Each pair of files has its own share of matches, m and u, pooled where its matches are few.

    Any column that two files have can be compared. In ``compare`` and ``block``, a column that the
    files name differently is a tuple with a name for each file, and None for a file that lacks it:
    ``{("last", "family_name", None): "surname"}``.

    Parameters
    ----------
    files : dict
        Up to 32 files by their names, as in ``{"cohort": a, "deaths": b}``. Each is a DataFrame, an
        Arrow table, a Spark DataFrame, or the path of a CSV, Excel, Parquet, Stata, SAS or SPSS
        file. Either all files are on Spark, or none is.
    id : str or dict
        The column that identifies a record, or that column by the file's name. Its values may be of
        any type, and must be unique within each file.
    $unique
    $compare
    $block
    $formula
    $rule
    $previous
    $rulings
    $term_frequency
    $model
    $date_order
    $nicknames
    $placeholders
    $max_pairs
    $threads
    $seed

    Returns
    -------
    LinkageResults
        Its ``clusters`` has each record's ``file``, ``id``, ``cluster`` and ``probability``, and
        its ``links`` has the pairs within clusters, with their ``left_file`` and ``right_file``.
        Print it for a summary, and ``save`` it to a folder.

    Raises
    ------
    $raises

    See Also
    --------
    dedupe : Find the duplicates within one file.
    link : Link two files.
    linked_glm : Regress across two of the files, allowing for false and missed links.
    Linker : The same work, one step at a time.

    Notes
    -----
    $comparison_notes

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(900, duplicates=0.5)
    >>> files = {"y2019": people[:300], "y2020": people[300:600]}
    >>> out = lcf.resolve(files, id="id")
    >>> out.clusters.tail(3).round(2)
          file   id    cluster  probability
    597  y2020  598   y2019:18          1.0
    598  y2020  599  y2020:599          1.0
    599  y2020  600  y2019:144          1.0
    >>> out.save("register")

    The next year, give the old files and the new one, and any decisions of a reviewer:

    >>> files["y2021"] = people[600:]
    >>> rulings = out.links.nsmallest(1, "probability").assign(match="yes")
    >>> out = lcf.resolve(files, id="id", previous="register", rulings=rulings)
    >>> out.files["links"]
    left_file  right_file
    y2019      y2019          66
               y2020         154
               y2021         155
    y2020      y2020          82
               y2021         149
    y2021      y2021          86
    Name: links, dtype: int64
    >>> out.save("register")
    """
    if not are_named_files(files):
        raise DataError('resolve takes files by name, as in {"cohort": a, "deaths": b}.')
    linker = Linker(
        files,
        id=id,
        compare=compare,
        unique=unique,
        previous=previous,
        rulings=rulings,
        term_frequency=term_frequency,
        model=model,
        date_order=date_order,
        nicknames=nicknames,
        placeholders=placeholders,
        threads=threads,
        seed=seed,
    )
    return linker.run(block, max_pairs, formula, rule)
