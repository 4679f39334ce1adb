"""Filters on attributes, against the same tests written in Python."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import frame

from srplr import Recommender
from srplr.data.catalogue import ARROW_TYPES, Attribute, Catalogue
from srplr.data.vocabulary import Vocabulary
from srplr.errors import RequestError
from srplr.placements.conditions import Conditions

NOON, NEXT = datetime(2024, 5, 1, 12), datetime(2024, 5, 2)
COLUMNS = {
    "title": ("text", ["LEGO Star Wars", "Legolas doll", "Star of wars", None]),
    "List Price": ("number", [5, 20, None, 19.99]),
    "in_stock": ("flag", [True, False, True, None]),
    "brand": ("category", ["Lego", "ACME  co", None, "lego"]),
    "tags": ("categories", [["toys", "space"], ["toys"], [], None]),
    "added": ("date", [NOON, NEXT, None, datetime(2023, 1, 1)]),
}
ATTRIBUTES = {
    n: Attribute(k, pa.array(values, ARROW_TYPES[k])) for n, (k, values) in COLUMNS.items()
}
CONDITIONS = Conditions(Catalogue(Vocabulary([*"abcde"]), ATTRIBUTES, "title", "tags"))
# Where each test is true, and where it is false. The item e has no attributes at all.
TESTS = {
    '"list price" < 20': ("ad", "b"),
    "'List Price' >= 19.99": ("bd", "a"),
    "in_stock": ("ac", "b"),
    "IN_STOCK = no": ("b", "ac"),
    "brand = LEGO": ("ad", "b"),
    "brand != acme co": ("ad", "b"),
    "tags:space": ("a", "bc"),
    "category:Toys": ("ab", "cde"),
    "added <= 2024-05-01": ("ad", "b"),
    "added > 2024-05-01T11:00Z": ("ab", "d"),
    "text:lego": ("a", "bcde"),
    'title:"star wars"': ("a", "bc"),
}


def matching(text):
    return "".join(np.array([*"abcde"])[CONDITIONS.matching(text, "where")])


def _joined(word):
    def join(x, y):
        either, both = (x[1] | y[1], x[2] & y[2]), (x[1] & y[1], x[2] | y[2])
        return f"({x[0]} {word} {y[0]})", *(either if word == "OR" else both)

    return join


@given(
    st.recursive(
        st.sampled_from([(text, set(true), set(false)) for text, (true, false) in TESTS.items()]),
        lambda inner: (
            st.builds(lambda x: (f"NOT ({x[0]})", x[2], x[1]), inner)
            | st.builds(_joined("AND"), inner, inner)
            | st.builds(_joined("OR"), inner, inner)
        ),
        max_leaves=5,
    )
)
def test_an_unknown_value_is_neither_true_nor_false(case):
    assert set(matching(case[0])) == case[1]


@pytest.mark.parametrize("text", TESTS)
def test_each_kind_of_attribute(text):
    assert (matching(text), matching(f"NOT {text}")) == TESTS[text]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("price < 20", "no attribute 'price'. They have: title, \"List Price\""),
        ("'list price' < cheap", "with a number"),
        ("'list price' < nan", "with a number"),
        ("added > 2024", "with a date"),
        ("brand < m", "no number or date"),
        ("brand", "no flag"),
        ("in_stock; DROP TABLE items", "no attribute"),
        ("__import__('os').getcwd()", "Syntax error"),
        (" OR ".join(["in_stock"] * 65), "64 tests"),
    ],
)
def test_a_wrong_filter_says_why(text, message):
    with pytest.raises(RequestError, match=message) as raised:
        matching(text)
    assert raised.value.field == "where"


def test_a_stored_filter_holds_for_every_list_and_follows_the_stock(store_folder, tmp_path):
    model = Recommender.load(store_folder)
    with pytest.raises(RequestError, match="no attribute"):
        model.set_default_where("stocked")
    model.set_default_where("in_stock")
    model.save(tmp_path / "m")
    model = Recommender.load(tmp_path / "m")
    lists = [
        model.recommend(user="u1", where="price < 12", k=30).ids,
        model.recommend(cart=["s1-4"]).ids,
        model.similar_items("s1-4").ids,
        model.trending().ids,
        model.recommend_all(["u1"])["item"].to_pylist(),
    ]
    assert all(int(item.split("-")[1]) % 5 for ids in lists for item in ids)
    assert max(int(item.split("-")[1]) for item in lists[0]) < 12
    assert model.recommend(user="u1", default_where=False).ids[0] == "s1-0"
    model.update(items=[{"item": "s1-0", "in_stock": True}])
    assert model.recommend(user="u1").ids[0] == "s1-0"


def test_words_and_values_reach_items_that_lack_them():
    """Half of each line's titles say what it is, and only the log links the rest to them."""
    rng, lines = np.random.default_rng(0), ["lego city", "lego star wars", "doll", "ball", "kite"]
    shelves = [[f"{line}-{n}" for n in range(10)] for line in range(len(lines))]
    lists = [rng.choice(shelves[user % 5], 4, replace=False).tolist() for user in range(500)]
    ids = [item for shelf in shelves for item in shelf]
    titles = [lines[int(item[0])] if item[-1] < "5" else "thing" for item in ids]
    brands = ["Bricks" if title.startswith("lego") else "Other" for title in titles]
    items = pa.table({"item": ids, "title": titles, "brand": brands})
    model = Recommender("popular").fit(frame(lists), items)
    for query in ('text:lego AND NOT text:"star wars"', "brand:bricks AND NOT text:wars"):
        listed = model.recommend(query=query).ids
        assert (set(listed[:5]), set(listed[5:])) == (set(shelves[0][:5]), set(shelves[0][5:]))
    assert set(model.recommend(where="text:lego AND NOT text:wars").ids) == set(shelves[0][:5])
    assert set(model.recommend(query="brand = bricks AND NOT text:wars").ids) == set(shelves[0][:5])
