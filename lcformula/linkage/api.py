"""``resolve``, and its special cases ``dedupe`` and ``link``: every step in one call."""

from collections.abc import Mapping
from typing import Any

from lcformula.exceptions import DataError
from lcformula.linkage.pipeline import Linker
from lcformula.linkage.preparation import list_files
from lcformula.linkage.records.date_styles import DateOrder
from lcformula.linkage.results import LinkageResults
from lcformula.linkage.schema.sources import Name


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

    Parameters
    ----------
    records : DataFrame, Arrow table, path or Spark DataFrame
    id : str
        The column that identifies a record.
    compare : dict, optional
        For each column a kind, a comparator or a function. By default, the columns whose names
        are recognised.
    block, formula, rule, previous, rulings, term_frequency, model, date_order
        As for :func:`link`.
    nicknames, placeholders, max_pairs, threads, seed
        As for :func:`link`.

    Returns
    -------
    LinkageResults
        Its ``clusters`` has each record's ``id``, ``cluster`` and ``probability``.

    Examples
    --------
    >>> out = lcf.dedupe(lcf.datasets.people(2000), id="id")
    >>> list(out.clusters.columns)
    ['id', 'cluster', 'probability']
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

    Parameters
    ----------
    left, right : DataFrame, Arrow table, path or Spark DataFrame
    id : str or pair of str
        The column that identifies a record within its file. Here and below, a pair of names
        stands for a column that the files name differently.
    compare : dict, optional
        For each column a kind, a comparator or a function. Several columns are joined by plus
        signs, as in ``{("name", "first+last"): "full_name"}``. The kinds are full_name, given_name,
        middle_name, surname, suffix, date, year, sex, address, postcode, place, location, phone,
        email, identifier, organisation, text, category and list. By default, and beside
        :class:`Conditions` alone, the columns whose headers are recognised are compared.
    block : list of lists, or "all", optional
        A pair is a candidate if it agrees on all keys of any one list. A key is a column,
        :class:`Prefix` or :class:`Phonetic`. By default rules are chosen from the data.
    formula : str, optional
        By default one that is learned from the data, and allows for households.
    rule : dict or DecisionRule, optional
        Targets as for ``decision_rule``, such as ``{"false_discovery": 0.01}``. By default pairs
        are linked at probability 0.5.
    one_to_one : bool
        Declares that neither file has duplicates, so that each record is linked at most once.
        By default that is learned from the files.
    previous : results, folder, table or path, optional
        An earlier run on some of these records, whose cluster names are kept. Results, and the
        folder that they were saved to, also bring their rulings and their model. With a model, the
        old records are not compared with each other again. With ``clusters`` alone, they are.
    rulings : table, path or list of these, optional
        Decisions to obey: ``left_id``, ``right_id`` and a ``match`` of yes, no or blank.
    term_frequency : bool, list of str or dict
        Whether agreement on a rare value counts for more: for all fields, for those listed, or
        with an outside table of counts by value for some, as in ``{"last": census}``.
    model : results or path, optional
        A fit from an earlier linkage. Its m and u are kept, and the share of matches is learned.
    date_order : str or pair of str, optional
        "dmy", "mdy" or "ymd"; or for numbers of days "days1900", "days1960" or "days1970". Needed
        only where the values do not settle it.
    nicknames : dict, table or path, optional
        Further formal names with their nicknames, as in ``{"José": ["Pepe"]}`` or in two columns.
    placeholders : list, dict or bool, optional
        Further values that mean a blank, in every column or by column. With False, no value does.
        By default words such as "Unknown", and values that far too many people share, are found.
    max_pairs : int, optional
        Rules that make more pairs are refused. By default a billion, or on Spark a trillion.
    threads : int, optional
        By default one for each core. The links do not depend on it.
    seed : int
        For the random sample of pairs.

    Returns
    -------
    LinkageResults
        Its ``clusters`` has each record's ``file``, ``id``, ``cluster`` and ``probability``, and
        its ``links`` the pairs between the files within each cluster.

    Raises
    ------
    EstimationError
        If no fit passes the checks that need no labels.

    Examples
    --------
    >>> people = lcf.datasets.people(2000)
    >>> out = lcf.link(people[:1000], people[1000:], id="id")
    >>> list(out.links.columns)
    ['left_id', 'right_id', 'score', 'probability']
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

    Each pair of files has its own share of matches, m and u, pooled where its matches are few.

    Parameters
    ----------
    files : dict
        By its name, each file: a DataFrame, an Arrow table, a path or a Spark DataFrame.
    id : str or dict
        The column that identifies a record within its file, or that column by the file's name.
    unique : list of str or True, optional
        The files that have no duplicates. For the others that is learned.
    compare : dict, optional
        As for :func:`link`. A column that the files name differently is a tuple with a name for
        each, and None for a file that lacks it. Any column that two files have can be compared.
    block, formula, rule, previous, term_frequency, model, date_order
        As for :func:`link`.
    rulings : table, path or list of these, optional
        As for :func:`link`, with the further columns ``left_file`` and ``right_file``.
    nicknames, placeholders, max_pairs, threads, seed
        As for :func:`link`.

    Returns
    -------
    LinkageResults
        Its ``clusters`` has each record's ``file``, ``id``, ``cluster`` and ``probability``. Its
        tables of pairs also have ``left_file`` and ``right_file``.

    Examples
    --------
    >>> people = lcf.datasets.people(3000)
    >>> out = lcf.resolve({"a": people[:1000], "b": people[1000:2000], "c": people[2000:]}, id="id")
    >>> list(out.links.columns)
    ['left_file', 'left_id', 'right_file', 'right_id', 'score', 'probability']
    """
    if not isinstance(files, Mapping) or not list_files(files, None, unique)[1][0].name:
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
