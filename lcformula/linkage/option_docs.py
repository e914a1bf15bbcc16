"""The help on the options that ``dedupe``, ``link``, ``resolve`` and ``Linker`` share.

A docstring takes in one of these texts by a line that holds only its ``$name``.
"""

import inspect
from string import Template
from typing import TypeVar

Documented = TypeVar("Documented")

_COMPARE = """
compare : dict, optional
    How to compare each column, as in ``{"last": "surname", "dob": "date"}``. A value is a kind, a
    comparator or a function; the Notes list them. By default, the columns with recognised headers
    such as ``PAT_LAST_NAME`` or ``dateOfBirth`` are compared, and the summary names the others.
"""

_BLOCK = """
block : list of lists or "all", optional
    The blocking rules, which say what pairs are candidates. Each rule is a list of keys, and a pair
    must agree on all keys of any one rule: ``[["dob"], ["last", "zip"]]`` takes the pairs that
    agree on dob, or on both last and zip. A blank agrees with nothing. A key is any column,
    ``Prefix("last", 3)`` or ``"last:3"`` for its first characters, or ``Phonetic("last")`` or
    ``"last:phonetic"`` for its Soundex code. ``"all"`` compares every pair. By default all pairs of
    up to 1,000 records are compared, and for more the rules are learned from the data.
"""

_FORMULA = """
formula : str, optional
    How the fields depend on each other, written as for :func:`lca`; ``"1"`` is independence. By
    default a formula is learned, which allows for relatives and neighbours. It cannot be given
    together with a model from ``model`` or ``previous``.
"""

_RULE = """
rule : dict or DecisionRule, optional
    Where to draw the line between links and other pairs. By default it is at probability 0.5. A
    ``DecisionRule`` brings its thresholds on the score, and a dict is one of these:

    - ``{"probability": 0.9}`` or ``{"score": 12}`` gives a threshold, the score in bits. With a
      pair such as ``(0.2, 0.9)``, the pairs in between go to ``review``.
    - ``{"false_discovery": 0.01}`` caps the expected share of the links that are false, or
      ``{"false_match": 1e-5}`` the share of the non-matching candidates that are linked.
    - ``{"false_nonmatch": 0.01}`` caps the share of the matching candidates that are rejected.
      Together with either rate above, it leaves the pairs in between to ``review``.
    - ``{"balance": True}`` expects as many false links as missed ones.
"""

_ONE_TO_ONE = """
one_to_one : bool, default False
    Declares that neither of two files has duplicates. Each record then has one link at most, and
    its probabilities sum to 1 at most. Otherwise it is learned how far that is so.
"""

_UNIQUE = """
unique : list of str or True, optional
    The names of the files that have no duplicates, or True for all. A cluster then has at most one
    record of each of them. The other files are searched for duplicates too.
"""

_PREVIOUS = """
previous : LinkageResults, folder, DataFrame or path, optional
    An earlier run, whose cluster names are kept as far as possible; ``changes`` lists the rest.
    All of its records must be given again, with the same ids and beside the new ones. Results, or
    the folder that they were saved to, also bring their rulings and their model, and old records
    are not compared with each other again unless a ruling touches their cluster. If any old record
    has changed, all are compared again; and once the records are over twice those that the model
    was learned from, it is learned afresh. A table or file of ``clusters`` brings only the names,
    and all records are linked afresh unless ``model`` is given too. Neither ``rule`` nor a
    declaration that files have no duplicates is carried over. A new cluster whose usual name is
    taken gets the next free number, or a suffix such as ``~2``. To withdraw a record or reverse a
    ruling, give an edited copy of ``clusters`` here and of the rulings as ``rulings``, and
    save to a new folder.
"""

_RULINGS = """
rulings : DataFrame, path or list of these, optional
    Decisions on pairs, with the columns ``left_id``, ``right_id`` and a ``match`` of yes, no or
    blank; for named files, also ``left_file`` and ``right_file``. A filled-in review sample or the
    export of a review page will do. Rulings are obeyed at any threshold, with all that follows from
    them. Unless a model is carried over, they also count as labels in the fit.
"""

_TERM_FREQUENCY = """
term_frequency : bool, list of str or dict, default True
    Whether agreement on a rare value counts for more. A list limits that to some fields. A dict
    gives some fields False, or outside counts by value as a Series or dict, as in
    ``{"last": census}``. The other fields use the counts in the records.
"""

_MODEL = """
model : LinkageResults, LatentClassResults or path, optional
    An earlier linkage, its ``fit`` or its saved ``model.json``. Its comparisons, its m and u, and
    any rules, nicknames and placeholders that it was given are used again. The share of matches and
    the value frequencies are learned afresh. A comparison function is not saved, so give the same
    ``compare`` again.
"""

_DATE_ORDER = """
date_order : str or tuple of str, optional
    How to read dates whose values do not settle it; an error asks for this where it is needed.
    It is "dmy", "mdy" or "ymd", or for numbers of days "days1900" (spreadsheets), "days1960" (SAS
    and Stata) or "days1970" (R). Several files may each have their own, in a tuple or, if they are
    named, in a dict.
"""

_NICKNAMES = """
nicknames : dict, DataFrame or path, optional
    Formal names and their nicknames, beside the English ones that are built in. Give a dict such
    as ``{"José": ["Pepe"]}``, or a table of two columns with the formal name first.
"""

_PLACEHOLDERS = """
placeholders : list, dict or bool, optional
    Values that stand for a blank. Words such as "Unknown", and values that far too many people
    share, are found by default. A list such as ``["ZZZ"]`` adds values for all columns, and a dict
    such as ``{"dob": ["1911-11-11"]}`` for some. False takes every value as real.
"""

_MAX_PAIRS = """
max_pairs : int, optional
    The most candidate pairs to allow. Given rules that make more are refused before any pair is
    built. By default a billion, or on Spark a trillion.
"""

_THREADS = """
threads : int, optional
    By default one for each core. The links do not depend on it.
"""

_SEED = """
seed : int, default 0
    The seed of the random sample of other pairs that the fit adds to the candidates.
"""

_RAISES = """
DataError
    If a column is missing, an id is blank or repeated, an option cannot be read, or rulings
    contradict each other.
FormulaError
    If ``formula`` cannot be read.
IdentificationError
    If the fields and their levels are too few to tell matches from other pairs.
EstimationError
    If no fit passes the checks that need no labels.
DecisionError
    If the targets of ``rule`` conflict or cannot be met.
LimitError
    If the blocking rules make more than ``max_pairs`` pairs.
"""

_COMPARISON_NOTES = """
**Kinds.** A kind says how a column is cleaned, which near misses it allows for, and who else tends
to share its values. Case and accents never count, and a blank is no evidence. The weight of each
level of agreement is learned.

================ ===============================================================================
kind             allows for
================ ===============================================================================
``given_name``   typos, nicknames, initials, double names, titles, and a swap with the surname
``surname``      typos, double names, maiden names, suffixes, and a swap with the given name
``full_name``    either order, with or without a comma; it is split into given name and surname
``middle_name``  typos and initials
``suffix``       ``Jr``, ``Sr``, ``II`` and the like
``date``         most spellings, wrong digits, swapped day and month, and missing parts
``year``         differences of up to 1, 2 and 5 years, and a wrong digit
``sex``          codes such as ``F``, ``female`` and ``2``
``address``      abbreviations and flat numbers; then as ``text``
``postcode``     typos, the same first three characters, ZIP+4, and lost leading zeros
``place``        typos in the name of a town or region
``location``     latitude and longitude within 0.1, 1, 5 and 25 km
``phone``        typos, extensions, and whatever precedes the last nine digits
``email``        typos
``identifier``   typos, spaces and punctuation
``organisation`` legal forms; then as ``text``
``text``         partial overlap, in which rare parts count for more
``category``     nothing: values are equal or different
``list``         some shared items, in any order; ``"list:phone"`` also gives the items a kind
================ ===============================================================================

**Other comparisons.** :class:`Exact`, :class:`JaroWinkler`, :class:`EditDistance`,
:class:`NumericDifference`, :class:`DateDifference` and :class:`Distance` are comparators that take
your own thresholds. As text, the last five are ``"similarity:0.9:0.8"``, ``"edits:1:2"``,
``"within:1:5"``, ``"days:1:31"`` and ``"km:1:10"``. A function gets two cleaned, unequal values and
returns whether they nearly agree; :class:`Custom` allows it more levels. :class:`Conditions` reads
any columns under a name of your choice, as in
``{"alive": Conditions("right.died >= left.last_seen")}``. If ``compare`` has only conditions, the
recognised columns are compared too.

**Several columns.** A plus joins columns in a key of ``compare``: ``"first+last"`` as a
``full_name``, ``"last+maiden"`` as a ``surname``, ``"year+month+day"`` as a ``date``, ``"lat+lon"``
as a ``location``, or ``"phone+mobile"`` as a ``phone``. An age and the date on which it was taken,
``"age+visit"``, are a ``date`` of birth. Ages on one date have a kind like ``"age:2020-04-01"``.
"""

_TEXTS = {
    "compare": _COMPARE,
    "block": _BLOCK,
    "formula": _FORMULA,
    "rule": _RULE,
    "one_to_one": _ONE_TO_ONE,
    "unique": _UNIQUE,
    "previous": _PREVIOUS,
    "rulings": _RULINGS,
    "term_frequency": _TERM_FREQUENCY,
    "model": _MODEL,
    "date_order": _DATE_ORDER,
    "nicknames": _NICKNAMES,
    "placeholders": _PLACEHOLDERS,
    "max_pairs": _MAX_PAIRS,
    "threads": _THREADS,
    "seed": _SEED,
    "raises": _RAISES,
    "comparison_notes": _COMPARISON_NOTES,
    # Linker.block takes the same option under another name.
    "rules": _BLOCK.replace("block :", "rules :"),
}


def with_option_docs(documented: Documented) -> Documented:
    """Fill in the shared texts that the docstring of a function or class names."""
    # Under python -OO there are no docstrings.
    if documented.__doc__ is not None:
        template = Template(inspect.cleandoc(documented.__doc__) + "\n")
        documented.__doc__ = template.substitute({key: _TEXTS[key].strip() for key in _TEXTS})
    return documented
