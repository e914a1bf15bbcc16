import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA, JaroWinkler

import lcformula as lcf
from lcformula.linkage.compare.kernel import Kernel
from lcformula.linkage.compare.pairs import Pairs


def levels(left, right, comparator, **options):
    """The level of each left value against the right value beside it; None for a blank."""
    frames = [pd.DataFrame({"id": range(len(values)), "v": values}) for values in (left, right)]
    linker = lcf.Linker(*frames, id="id", compare={"v": comparator}, **options)
    return [level_of(linker, place, len(left) + place)[0] for place in range(len(left))]


def level_of(linker, left, right):
    """The level in each field of the records in two rows, with None for a blank."""
    pair = Pairs(np.array([left, right]), np.array([0]), np.array([1]))
    codes = linker.schema.levels_of(Kernel(linker.engine.records, linker.schema).patterns(pair))[0]
    return [
        None if code < 0 else field.levels[code]
        for field, code in zip(linker.schema.fields, codes, strict=True)
    ]


@pytest.mark.parametrize(
    ("comparator", "left", "right", "level"),
    [
        ("surname", " O'Brien ", "OBRIEN", "exact"),
        ("surname", "Müller-Øst", "muller ost", "exact"),
        ("surname", "Strauß", "STRAUSS", "exact"),
        ("surname", "Иванов", "ИВАНОВ", "exact"),
        ("surname", "Иванов", "Ивонов", "typo"),
        ("surname", "王", "李", "different"),
        ("surname", "शर्मा", "शर्मी", "typo"),
        ("surname", "Null", "null", "exact"),
        ("surname", "Na", "Nan", "typo"),
        ("surname", "None", "NONE", "exact"),
        ("surname", "", " ", None),
        ("given_name", "Jonathan", "Jonahtan", "typo"),
        ("given_name", "Chris", "Christopher", "nickname"),
        ("given_name", "J.", "John", "initial"),
        ("date", "2001-02-03", "3 Feb 2001", "exact"),
        ("date", "2001-02-03", "February 3rd, 2001", "exact"),
        ("date", "2001-02-03T10:00:00", "2001/2/3", "exact"),
        ("date", 20010203, datetime.date(2001, 2, 3), "exact"),
        ("date", pd.Timestamp("2001-02-03 08:00"), "03-FEB-01", "exact"),
        ("date", "2001-02-03", "36925", "exact"),
        ("date", "2001-12-03", "2001-03-12", "typo"),
        ("date", "1856-06-18", "1856-86-18", "typo"),
        ("date", "1999-06-18", "2000-06-18", "one part differs"),
        ("date", "1999-06-18", "1999-11-02", "same year"),
        ("sex", "F", "female", "exact"),
        ("sex", "unknown", "Unknown", None),
        ("address", "12 North Main Street", "12 n. main st", "exact"),
        ("address", "12 Main Street", "12 Mian St", "overlap 0.3"),
        ("postcode", "sw1a 2bj", "SW1A2BJ", "exact"),
        ("postcode", "00731", "731", "exact"),
        ("address", "12\u00a0Main\u00a0Street", "12 main st", "exact"),
        ("postcode", "46202.0", "46202", "exact"),
        ("postcode", 46202.0, "46202", "exact"),
        ("place", "St. Albans", "st albans", "exact"),
        ("phone", "+44 (20) 7946-0018", "020 7946 0018", "exact"),
        ("phone", 3175550142.0, "317-555-0143", "typo"),
        ("email", "A.B@example.org ", "a.b@example.org", "exact"),
        ("identifier", "123-45-6789", "123456798", "typo"),
        ("identifier", 9007199254740992, 9007199254740993, "typo"),
        ("text", "Acme  Tools", "acme tools", "exact"),
        ("category", "A+", "A-", "different"),
        (lcf.Exact(), "a", "b", "different"),
        (lcf.JaroWinkler(0.9, 0.8), "dwayne", "duane", "similarity 0.8"),
        (lcf.EditDistance(1, 3), "kitten", "sitting", "edits 3"),
        (lcf.NumericDifference(0.1, 5), 0.3, "0.4", "within 0.1"),
        (lcf.NumericDifference(1), 7, "7.0", "exact"),
        (lcf.DateDifference(1, 30), "1999-12-31", "2000-01-01", "days 1"),
        ("within:1:5", 1843, "1846", "within 5"),
        ("edits:2", "kitten", "mitted", "edits 2"),
        ("date", "1856-06-18", "1857-06-19", "two digits differ"),
        ("phone", "317-555-0142", "317-565-0143", "two typos"),
        (lambda a, b: a in b, "Ann", "Joanne", "level 1"),
    ],
)
def test_levels(comparator, left, right, level):
    assert levels([left], [right], comparator) == levels([right], [left], comparator) == [level]


def test_swapped_names_agree_in_part():
    records = pd.DataFrame(
        {"id": [1, 2, 3], "first": ["Xiaochun", "Li", "Li"], "last": ["Li", "Xiaochnu", "Wu"]}
    )
    linker = lcf.Linker(records, id="id")
    assert level_of(linker, 0, 1) == ["typo", "typo"]
    assert level_of(linker, 0, 2) == ["different", "different"]


@pytest.mark.parametrize(
    ("right", "options"),
    [
        (["03/02/2001", "25/12/1990"], {}),
        (["2/3/2001", "12/25/1990"], {}),
        (["03.02.01", "25.12.90"], {}),
        (["03022001", "25121990"], {}),
        (["03/02/2001", "1990-12-25"], {"date_order": "dmy"}),
        (["02/03/2001", "1990-12-25"], {"date_order": (None, "mdy")}),
    ],
)
def test_other_values_settle_the_order_of_a_date(right, options):
    assert levels(["2001-02-03", "1990-12-25"], right, "date", **options) == ["exact", "exact"]


@pytest.mark.parametrize(
    "right", [["03/02/2001", "01/01/1990"], ["13/02/2001", "02/13/2001", "03/02/2001"]]
)
def test_an_unsettled_order_is_asked_for(right):
    with pytest.raises(lcf.DataError, match="'v' in the right file.*date_order"):
        levels(["2001-02-03"] * len(right), right, "date")


def test_early_day_numbers_are_not_years():
    dates = ["2001-02-03", "1990-12-25", "1905-05-03"]
    assert levels(dates, ["36925", "33232", "1950"], "date") == ["exact"] * 3


def test_bad_values_and_comparators():
    with pytest.raises(lcf.DataError, match="not dates"):
        levels(["soon"], ["later"], "date")
    with pytest.raises(lcf.DataError, match="'v'.*not a plain number"):
        levels(["tall"], ["1"], lcf.NumericDifference(1))
    with pytest.raises(lcf.DataError, match="returned 0.5"):
        levels(["a"], ["b"], lambda a, b: 0.5)
    with pytest.raises(lcf.DataError, match="Did you mean 'surname'"):
        levels(["a"], ["b"], "sirname")
    with pytest.raises(lcf.DataError, match="needs thresholds"):
        levels(["1"], ["2"], "within:one")


def test_text_is_compared_by_the_cosine_of_its_rare_trigrams():
    sklearn_text = pytest.importorskip("sklearn.feature_extraction.text")
    rng, words = np.random.default_rng(0), lcf.datasets.people(60)["last"].dropna().str.lower()
    values = sorted({" ".join(rng.choice(words[:8], rng.integers(1, 7))) for _ in range(60)})
    vectorizer = sklearn_text.CountVectorizer(analyzer="char", ngram_range=(3, 3), binary=True)
    has_trigram = vectorizer.fit_transform([f" {value} " for value in values]).toarray()
    vectors = has_trigram * (1 + np.log((len(values) + 1) / (1 + has_trigram.sum(axis=0))))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    left, right = np.triu_indices(len(values), 1)
    cosines = (vectors[left] * vectors[right]).sum(axis=1)
    names = ["different", *(f"overlap {least}" for least in (0.15, 0.3, 0.5, 0.7, 0.85))]
    expected = np.take(names, np.searchsorted([0.15, 0.3, 0.5, 0.7, 0.85], cosines))
    assert len(set(expected)) == 6
    assert levels(np.take(values, left), np.take(values, right), "text") == expected.tolist()


WORDS = st.lists(
    st.text("abcq01жк木", min_size=1, max_size=9) | st.text("ab", min_size=1, max_size=80),
    min_size=2,
    max_size=12,
)


@settings(max_examples=150)
@given(WORDS, st.floats(0.3, 0.97), st.integers(1, 5))
def test_the_prefilter_never_changes_a_level(words, least, most):
    records = pd.DataFrame({"id": range(len(words)), "a": words, "b": words})
    linker = lcf.Linker(
        records, id="id", compare={"a": lcf.JaroWinkler(least), "b": lcf.EditDistance(most)}
    )
    for i, j in zip(*np.triu_indices(len(words), 1), strict=True):
        is_close = [
            JaroWinkler.similarity(words[j], words[i]) + 1e-9 >= least,
            OSA.distance(words[i], words[j]) <= most,
        ]
        assert [level != "different" for level in level_of(linker, i, j)] == is_close
