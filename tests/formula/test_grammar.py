import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lcformula as lcf
from lcformula.formula.description import parse_dependence
from lcformula.formula.syntax import quote
from tests.support import patterns

TABLE = patterns(a=2, b=2, c=2, d=2, e=2, f=2)


def dependence(formula, table=TABLE):
    """The names of the parameters that a formula adds to the model of independence."""
    model = lcf.lca(formula, table)
    return set(model.exog_names) - set(model.with_formula("1").exog_names)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("1", set()),
        ("a:b | M==1", {"a:b | M==1"}),
        ("a*b | M == 0", {"a:b | M==0"}),
        ("a:b | M", {"a:b | M==0", "a:b | M==1"}),
        ("~ 1 + A:b", {"a:b"}),
        ("a:b + c:d | M==1", {"a:b | M==1", "c:d | M==1"}),
        (
            "(a:b | M==1) + ((a + c + d)**2 | M==0)",
            {"a:b | M==1", "a:c | M==0", "a:d | M==0", "c:d | M==0"},
        ),
        ("(a + b + c)**2 - a:b", {"a:c", "b:c"}),
        ("a:b + ((a + b + c)**2 - a:b)", {"a:b", "a:c", "b:c"}),
        ("a:b:c", {"a:b", "a:c", "b:c", "a:b:c"}),
        ("a:b + (a:b:c | M==1)", {"a:b", "a:c | M==1", "b:c | M==1", "a:b:c | M==1"}),
        ("(a:b | M==1) + (b:a | M==1)", {"a:b | M==1"}),
        ("fm()", {"fm() | M==0", "fm() | M==1"}),
        ("fm() | M==1", {"fm() | M==1"}),
    ],
)
def test_expansion(formula, names):
    assert dependence(formula) == names


def test_loadings():
    def loadings(formula):
        return {name for name in dependence(formula) if name.startswith("re(")}

    assert loadings("re(a, b, c)") == {"re(a)", "re(b)", "re(c)"}
    assert loadings("re(a, b, equal=True) | M") == {"re(a, b) | M==0", "re(a, b) | M==1"}


def test_a_subclass_has_its_own_interactions():
    in_subclass = {f"subclass(a, b){suffix} | M==0" for suffix in ("", ".a", ".b", ".a:b")}
    assert dependence("(subclass(a, b) | M==0) + a:b") == {"a:b", *in_subclass}


@pytest.mark.parametrize(
    ("formula", "options", "fields"),
    [
        ("a + b + c + (d:e | M==1)", {}, "abcde"),
        ("(a + b + c)**2 | M==1", {}, "abcdef"),
        ("a*b", {}, "abcdef"),
        ("a:b", {"fields": ["f", "e"]}, "feab"),
    ],
)
def test_which_columns_are_fields(formula, options, fields):
    assert lcf.lca(formula, TABLE, **options).table.names == list(fields)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a:b + (a:b | M)", "collinear"),
        ("a:b:c - a:b", "a:b:c implies it"),
        ("a*b - a", "main effect"),
        ("(a:b | M) - a:b", "inside the group"),
        ("a:b | M==2", "M==0 to M==1"),
        ("a:b | M=1", "M==1"),
        ("a:b | M==1 + c:d", "parentheses"),
        ("(a:b | M==1) | M", "inside another"),
        ("(a | M):b", "only be added"),
        ("a:b | site", "condition"),
        ("y ~ a", "no left side"),
        ("(a:b", "closing parenthesis"),
        ("", "formula ends"),
        ("a:b - 1", "only number"),
        ("re(a)", "two fields"),
        ("re(a, a)", "twice"),
        ("re(a, b, equal=yes)", "equal=True"),
        ("re(a, b) + b:c", "shares a field"),
        ("re(a, b):c", "cannot be part of a term"),
        ("fm(a)", "no arguments"),
        ("subclas(a, b)", "Did you mean 'subclass'"),
        ("subclass(a, b) + b:c | M==0", "joins 'b'"),
        ("__import__('os').getcwd()", "no meaning"),
        ("I(a)", "never evaluated"),
    ],
)
def test_errors(formula, message):
    with pytest.raises(lcf.FormulaError, match=message):
        lcf.lca(formula, TABLE)


def test_the_culprit_is_underlined():
    with pytest.raises(lcf.FormulaError) as error:
        parse_dependence("zip:telephon | M==1", ["zip", "telephone"])
    assert str(error.value).splitlines() == [
        "There is no field 'telephon'. Did you mean 'telephone'?",
        "    zip:telephon | M==1",
        "        ^^^^^^^^",
    ]


def test_a_hyphenated_name_is_not_subtraction():
    with pytest.raises(lcf.FormulaError, match=r'Write Q\("first-name"\)'):
        parse_dependence("first-name:b", ["first-name", "b"])


def test_nominal_fields_are_refused_where_order_matters():
    table = TABLE.assign(a=TABLE["a"].map({0: "red", 1: "blue"}))
    for formula in ("re(a, b, c)", "fm()"):
        with pytest.raises(lcf.FormulaError, match="'a' is nominal"):
            lcf.lca(formula, table)


def test_the_design_has_named_columns():
    design = lcf.lca("a:b | M==1", patterns(a=2, b=3, c=2, d=2)).design_matrix()
    row = design.loc["M==1", 1, 2, 0, 1]
    labels = ("a", "b[T.2]", "a:b[T.2]", "d")
    assert row.index[row == 1].tolist() == [f"{label} | M==1" for label in labels]


@given(st.text(min_size=1))
def test_any_name_can_be_quoted(name):
    assert parse_dependence(f"{quote(name)}:other", [name, "other"]).mentioned[0] == name


PIECES = [
    *"abcd()+-*/:|,=~1023 M\"'\\",
    "**",
    "M==1",
    "| M",
    "re(",
    "fm()",
    "subclass(",
    "Q(",
    "equal=True",
    "a:b",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=20))
def test_fuzzed_formulas_raise_only_our_errors(formula):
    try:
        assert lcf.lca(formula, TABLE).nparams > 1
    except lcf.LcformulaError as error:
        assert str(error)


def compounds(operands):
    """Two operands joined by an operator, or one with a power or a condition, in parentheses."""
    binary = st.tuples(operands, st.sampled_from("++-*:/"), operands)
    suffixed = st.tuples(operands, st.sampled_from(["**2", "**0", "**99", "|M", "|M==1"]))
    return (binary | suffixed).map(lambda parts: f"({''.join(parts)})")


ATOMS = st.sampled_from([*"abcde", "1", "fm()", "re(a, b, c)", "subclass(d, e)"])
TERMS = st.recursive(ATOMS, compounds, max_leaves=6)


@settings(max_examples=500)
@given(TERMS)
def test_well_formed_formulas_raise_only_our_errors(formula):
    try:
        names = lcf.lca(formula, TABLE).exog_names
    except lcf.LcformulaError as error:
        assert str(error)
    else:
        assert len(set(names)) == len(names)
