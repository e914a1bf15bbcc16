"""Records of made-up people, with duplicates, for examples, tests and benchmarks."""

from collections.abc import Sequence
from string import ascii_lowercase, digits
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lcformula._typing import Array
from lcformula.datasets.population import Population
from lcformula.datasets.variations import ENGLISH_NAMES, apply_variations
from lcformula.exceptions import DataError, check_count


class _FaultRates(NamedTuple):
    """The chance of a typo in a repeated record, and of a blank in any record."""

    typo: float
    blank: float


# The rates are judgements, and were not measured on real files. They leave most duplicates easy to
# find, and some hard.
_FAULT_RATES = {
    "first": _FaultRates(0.08, 0.005),
    "last": _FaultRates(0.07, 0.005),
    "sex": _FaultRates(0.0, 0.01),
    "dob": _FaultRates(0.05, 0.02),
    "street": _FaultRates(0.08, 0.03),
    "zip": _FaultRates(0.03, 0.02),
    "phone": _FaultRates(0.04, 0.2),
}
# At this much noise four phones in five are blank, and a little more would leave none.
_MAX_NOISE = 4
# A typo whose draw is above this swaps two characters, so a fifth of them do.
_TRANSPOSITION_ABOVE = 0.8


def people(
    n: int = 20_000,
    *,
    seed: int = 0,
    duplicates: float = 0.2,
    twins: float = 0.03,
    movers: float = 0.15,
    noise: float = 1.0,
    english_names: bool = False,
    variations: Sequence[str] = (),
) -> pd.DataFrame:
    """Make up records of people, some of whom appear more than once.

    The records have what makes real linkage hard. Households share an address and a phone, and
    mostly a surname. Some children are twins, and some sons have their father's name. A few names
    are common and most are rare. A repeated record may have typos, a new address or a new surname.

    Parameters
    ----------
    n : int, default 20_000
        The number of records, at least 2.
    seed : int, default 0
        The same seed and options give the same records.
    duplicates : float, default 0.2
        The share of records that repeat an earlier person, from 0 to below 1.
    twins : float, default 0.03
        The chance that a child is the twin of the one before.
    movers : float, default 0.15
        The share of repeated records that have a new address.
    noise : float, default 1.0
        A factor from 0 to 4 on the rates of typos, replaced values and blanks. At 1, a field other
        than sex has a typo in 3% to 8% of the repeated records. A fifth of the phones are blank,
        and up to 3% of each other field.
    english_names : bool, default False
        Whether the 30 commonest given names are English ones, which have nicknames. All other
        names are made of random syllables.
    variations : list of str, optional
        Other ways of writing the whole file, from those listed below. The people and their typos
        stay the same, so the rows of two calls with one seed can be linked.

    Returns
    -------
    DataFrame
        A row for each record, in random order. ``id`` counts from 1. The fields ``first``,
        ``last``, ``sex``, ``dob``, ``street``, ``zip`` and ``phone`` are text, with blanks as
        missing. ``person`` is the truth: records of one person have the same number.

    Raises
    ------
    DataError
        If an option is out of range, or if two variations cannot go together.

    See Also
    --------
    load : Load a published table of agreement patterns.

    Notes
    -----
    The variations are the keys of ``datasets.VARIATIONS``. They are applied in this order.

    * Given names: ``nicknames`` (which needs ``english_names``), ``initials``,
      ``middle_initials``, ``titles``.
    * Surnames: ``suffixes``, ``double_surnames``, ``maiden_names`` (which adds ``maiden_name``).
    * Both names: ``swapped_names``; or one column ``name`` from ``full_name``, ``surname_first``
      or ``surname_first_no_comma``.
    * Sex: ``sex_codes``, as 1 and 2.
    * Birth dates: ``birth_month``, ``birth_year``, ``masked_days`` (every day is the 15th),
      ``date_parts`` (three columns), ``ages`` (``age`` and ``visit_date``), ``sas_timestamps``,
      ``compact_timestamps``.
    * Addresses and phones: ``flats``, ``zip_plus_4``, ``lost_zeros`` (``zip`` as a number),
      ``phone_extensions``, ``coordinates`` (which adds ``latitude`` and ``longitude``).
    * The whole file: ``placeholders`` (such as "Unknown" for a blank), ``long_headers``.

    Examples
    --------
    >>> import lcformula as lcf
    >>> people = lcf.datasets.people(1000)
    >>> people["person"].nunique()
    800
    >>> people.loc[people["person"] == 118, ["id", "first", "last", "dob", "street"]]
          id     first     last         dob              street
    105  106   Linbiat  Lutgria  1944-09-05  257 Kotrees Avenue
    735  736  Lindbiat  Lutgria  1944-09-05    30 Zochees Drive
    >>> list(lcf.datasets.people(100, variations=["surname_first", "birth_year"]).columns)
    ['id', 'name', 'sex', 'birth_year', 'street', 'zip', 'phone', 'person']
    """
    check_count("n", n, least=2)
    are_shares = 0 <= duplicates < 1 and 0 <= twins <= 1 and 0 <= movers <= 1
    if not (are_shares and 0 <= noise <= _MAX_NOISE):
        raise DataError(
            f"duplicates, twins and movers are shares, and noise runs from 0 to {_MAX_NOISE}."
        )
    rng = np.random.default_rng(seed)
    population = Population(rng, n)
    if english_names:
        population.given_names[: len(ENGLISH_NAMES)] = ENGLISH_NAMES

    # Every person has one record, and the remaining records repeat people drawn at random.
    persons = max(n - round(n * duplicates), 1)
    person = np.concatenate([np.arange(persons), rng.integers(0, persons, n - persons)])
    is_repeat = np.arange(n) >= persons
    person_facts = population.draw_persons(persons, twins)
    facts = {name: values[person] for name, values in person_facts.items()}
    population.apply_changes(facts, is_repeat, movers, noise)

    order = rng.permutation(n)
    columns = {"id": pa.array(np.arange(1, n + 1))}
    for name, rates in _FAULT_RATES.items():
        has_typo = is_repeat & (rng.random(n) < rates.typo * noise)
        text = _add_typos(population.spell(name, facts), has_typo, rng)
        is_blank = rng.random(n) < rates.blank * noise
        columns[name] = text.take(pa.array(order, mask=is_blank))
    records = pa.table(columns | {"person": person[order]}).to_pandas()
    return apply_variations(records, variations, seed)


def _add_typos(text: Any, has_typo: Array, rng: np.random.Generator) -> Any:
    """An Arrow array of text, with one typo in each of the marked values."""
    words = text.filter(has_typo).to_pylist()
    draws = rng.random((len(words), 3)).tolist()
    typos = [_mistype(word, *word_draws) for word, word_draws in zip(words, draws, strict=True)]
    return pc.replace_with_mask(text, pa.array(has_typo), pa.array(typos, pa.string()))


def _mistype(word: str, position_draw: float, kind_draw: float, character_draw: float) -> str:
    """Replace, drop, double or transpose one character. The draws are uniform from 0 to 1."""
    position = int(position_draw * len(word))
    if word[position] in "- ":
        position -= 1
    before, character, after = word[:position], word[position], word[position + 1 :]
    if kind_draw > _TRANSPOSITION_ABOVE and after[:1].isalnum():
        return before + after[0] + character + after[1:]
    # A digit is never dropped or doubled, so that dates and codes keep their length.
    if character.isdigit():
        return before + _pick(digits, character_draw) + after
    typos = [_pick(ascii_lowercase, character_draw), "", character * 2]
    return before + _pick(typos, kind_draw) + after


def _pick(choices: Sequence[str], draw: float) -> str:
    return choices[int(draw * len(choices))]
