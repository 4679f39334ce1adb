"""Items are found as people type them."""

import re

import pyarrow as pa
import pytest
from support import frame

from srplr import Item, Recommender
from srplr.errors import RequestError

FILMS = {
    "1": "Matrix, The (1999)",
    "2": "Misérables, Les (1995)",
    "3": "Misérables, Les (1998)",
    "4": "Schindler's List (1993)",
    "5": "WALL·E (2008)",
    "6": "300 (2007)",
    "300": "Quiz Show (1994)",
    "7": "Seven (a.k.a. Se7en) (1995)",
    "8": "Pride and Prejudice (1995)",
    "9": 'The "Twin"',
    "10": 'The "Twin"',
    "11": "Animatrix, The (2003)",
    "12": "2012 (2009)",
    "sku:13": "千と千尋の神隠し",
    "14": 'Say "When" (2014)',
}


def fitted():
    lists = [[*FILMS], ["3", "11", "9"], ["11", "300"]]
    items = pa.table({"item": [*FILMS], "title": [*FILMS.values()]})
    return Recommender("popular").fit(frame(lists), items)


@pytest.fixture(scope="module")
def films():
    return fitted()


def taken_for(model, *history, **request):
    """The items that a request named, which are those that its list leaves out."""
    return set(FILMS) - set(model.recommend(history, k=99, **request).ids)


@pytest.mark.parametrize(
    ("typed", "item"),
    [
        ("the matrix", "1"),
        ("Matrix 1999", "1"),
        ("les miserables", "3"),  # the more popular of the two
        ("Les Misérables (1995)", "2"),
        ("schindlers list", "4"),
        ("Schindler’s List", "4"),
        ("wall-e", "5"),
        ("300 (2007)", "6"),
        ("title:300", "6"),
        ("id:300", "300"),
        ("se7en", "7"),
        ("pride & prejudice", "8"),
        ("pride and prejudice", "8"),
        ("'the matrix'", "1"),
        ("“wall-e”", "5"),
        ("‘schindler’s list’", "4"),
        ("sku:13", "sku:13"),
    ],
)
def test_search_histories_and_queries_agree(films, typed, item):
    assert films.search(typed)[0]["item"] == item
    assert taken_for(films, typed) == taken_for(films, query=typed) == {item}


def test_a_name_that_is_both_an_id_and_a_title_is_read_like_its_company(films):
    assert [hit["item"] for hit in films.search("300")] == ["6", "300"]
    assert taken_for(films, query="300") == {"6"}
    assert taken_for(films, query="1 AND 300") == taken_for(films, 1, 300) == {"1", "300"}
    assert taken_for(films, "300") == taken_for(films, query=Item(300)) == {"300"}
    assert taken_for(films, "the matrix", "300") == {"1", "6"}
    assert films.recommend(["1", "2012"]).ignored == ["2012"]


def test_a_loose_name_is_reported_and_an_ambiguous_one_is_not_guessed(films):
    answer = films.recommend(["les miserables", 'the "twin"', "WALL·E (2008)"])
    assert answer.to_dict()["understood"] == {"les miserables": "Misérables, Les (1998)"}
    assert answer.ignored == ['the "twin"']
    assert taken_for(films, exclude=["les miserables"]) == {"2", "3"}


@pytest.mark.parametrize(
    ("typo", "item"), [("Matrx", "1"), ("say wen", "14"), ("'The \"Twin\"'", "9")]
)
def test_a_pasted_suggestion_works(films, typo, item):
    with pytest.raises(RequestError) as raised:
        films.recommend(query=typo)
    pasted = re.search(r"Did you mean (.*?)( or |\?$)", str(raised.value))[1]
    assert taken_for(films, query=pasted) == taken_for(films, pasted) == {item}


def test_search_pages_and_puts_the_starts_of_words_first(films):
    assert [hit["item"] for hit in films.search("matri")] == ["1", "11"]
    assert films.search("千尋")[0]["item"] == "sku:13"
    whole = films.search("199", 99)
    pages = [films.search("199", 3, offset) for offset in (0, 3, 6)]
    assert [hit for page in pages for hit in page] == whole
    assert {page.total for page in pages} == {len(whole)} == {7}


def test_nothing_is_retired_on_a_guess():
    assert fitted().update(retire=["matrix", "matrix, the (1999)"])["ignored"] == ["matrix"]


def test_the_index_follows_new_items_and_new_titles():
    model = fitted()
    assert not model.search("arrival")
    model.observe([{"user": "u0", "item": "arrival-1"}])
    assert model.search("arrival")[0]["item"] == "arrival-1"
    model.update(items=[{"item": "arrival-1", "title": "Dune (2021)"}])
    assert model.search("dun")[0]["item"] == "arrival-1"
    model.update(items=[{"item": "1", "title": "Heat (1995)"}])
    assert model.recommend(["the matrix", "heat", "dune"]).ignored == ["the matrix"]
