from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from srplr.errors import RequestError
from srplr.logic import Category, Condition, Item, Text, parse
from srplr.logic.expressions import And, Not, branches, quoted

A, B, C = map(Item, "abc")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a OR b AND NOT c", A | (B & ~C)),
        ("(a or b) and not c", (A | B) & ~C),
        ("a&~(b|c)", A & ~(B | C)),
        ('"say \\"hi\\" OR" AND category:"Film Noir"', Item('say "hi" OR') & Category("Film Noir")),
        ("Notting Hill and Heat (1995)", Item("Notting Hill") & Item("Heat (1995)")),
        ("'it's a' OR “b and c” OR ‘d’", Item("it's a") | Item("b and c") | Item("d")),
        ('text:lego & ~text:"star wars"', Text("lego") & ~Text("star wars")),
        ("price<20 AND in_stock", Condition("price", "<", "20") & Item("in_stock")),
        ("'list price' == 2.5", Condition("list price", "=", "2.5")),
        ("id:sku:12 OR Mia!", Condition("id", ":", "sku:12") | Item("Mia!")),
        ("android OR notebook OR or-else", Item("android") | Item("notebook") | Item("or-else")),
    ],
)
def test_text_and_operators_agree(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("text", "place"), [("a AND", 6), ('"gaming" mouse', 10), ("a ) b", 3), ('a OR "b', 6), ("", 1)]
)
def test_a_syntax_error_points_at_its_place(text, place):
    with pytest.raises(RequestError, match=f"character {place},"):
        parse(text)


@pytest.mark.parametrize(
    "text", ["a" * 2001, "~" * 1500 + "a", "(a|" * 30 + "a" + ")" * 30, "&".join(["(a|b)"] * 40)]
)
def test_limits(text):
    with pytest.raises(RequestError, match="at most"):
        branches(parse(text))


@given(st.text(st.characters(exclude_characters="\n"), max_size=20))
def test_any_name_can_be_quoted(name):
    assert parse(f"{quoted(name)} AND b") == Item(name) & B


def holds(expression, truth):
    if isinstance(expression, Item):
        return truth[expression.name]
    if isinstance(expression, Not):
        return not holds(expression.operand, truth)
    join = all if isinstance(expression, And) else any
    return join(holds(operand, truth) for operand in expression.operands)


@given(
    st.recursive(
        st.sampled_from([A, B, C]),
        lambda inner: (
            st.builds(lambda x: ~x, inner)
            | st.builds(lambda x, y: x & y, inner, inner)
            | st.builds(lambda x, y: x | y, inner, inner)
        ),
        max_leaves=6,
    )
)
def test_the_normal_form_has_the_same_truth_table(expression):
    for values in product([False, True], repeat=3):
        truth = dict(zip("abc", values, strict=True))
        normal = any(all(truth[o.name] == want for o, want in b) for b in branches(expression))
        assert normal == holds(expression, truth)


def test_pythons_own_and_is_refused():
    with pytest.raises(TypeError, match="&"):
        _ = A and B
