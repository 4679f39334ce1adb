"""Reasons are short, true and private."""

import re
from collections import Counter

import pytest
from support import events_of, frame

from srplr import Recommender

START, DAY = 1_704_067_200, 86_400


def texts(entry):
    return [reason.text for reason in entry.reasons]


def test_reasons_are_real_effects_and_true_counts(shop_model):
    names, people = ["tent", "kettle", "laptop"], events_of(shop_model.state.log).values()
    history = [{"item": item, "time": START + (300 + n) * DAY} for n, item in enumerate(names)]

    def score(events, target, **wish):
        return shop_model.recommend(events, at=START + 304 * DAY, candidates=[target], **wish)[
            0
        ].score

    request = {"at": START + 304 * DAY, "dislikes": ["tamper"], "k": 40}
    answer, kinds = shop_model.recommend(history, explain=True, **request), Counter()
    assert answer.ids == shop_model.recommend(history, **request).ids
    for entry in answer:
        assert 1 <= len(entry.reasons) <= 2
        assert not re.search(r"\d\.\d", " ".join(texts(entry)))
        for reason in entry.reasons + entry.details:
            kinds[reason.kind] += 1
            if reason.kind == "event":
                without = score([e for e in history if e["item"] != reason.item], entry.item)
                assert reason.amount == pytest.approx(
                    score(history, entry.item) - without, abs=1e-3
                )
                assert reason.amount > 0 or reason in entry.details
            if reason.kind == "dislike":
                assert reason.amount == pytest.approx(
                    entry.score - score(history, entry.item), abs=1e-3
                )
            if reason.kind == "rule":
                after = [row[row.index(reason.item) :] for row in people if reason.item in row]
                followed = sum(entry.item in row for row in after)
                assert (reason.count, reason.out_of) == (followed, len(after))
    assert min(kinds["event"], kinds["rule"], kinds["dislike"]) > 0
    assert "Because you liked Laptop" in texts(answer[answer.ids.index("keyboard")])


def test_an_unrelated_item_is_not_given_the_credit(store):
    shelves = ["Shelf 1", "Shelf 5"]
    answer = store.recommend(["s5-3"], user="u1", categories=shelves, k=100, explain=True)
    credited = [e for e in answer if "Because you liked Red thing 5 3" in texts(e)]
    assert {entry.categories[0] for entry in credited} == {"Shelf 5"}


@pytest.mark.parametrize("people", [4, 5])
def test_no_count_under_five_people_is_quoted(people):
    lists = [["a", "secret"] * 3] * people + [["a", "b"]] * 20
    model = Recommender("popular").fit(frame(lists))
    answers = model.recommend(cart=["a"], explain=True), model.recommend(explain=True)
    entries = [entry for answer in answers for entry in answer if entry.item == "secret"]
    counts = [r.count for entry in entries for r in entry.reasons + entry.details if r.count]
    assert counts == ([] if people < 5 else [5, 5])
    assert (people >= 5) == bool(re.search(r"\d", str([texts(entry) for entry in entries])))


def test_a_rhythm_is_named_only_if_it_is_regular(store):
    def said(*days):
        history = [{"item": "s1-0", "time": START + day * DAY} for day in days]
        return texts(store.recommend(history, candidates=["s1-0"], explain=True)[0])[0]

    assert said(0, 29, 60, 90) == "You come back to this about every 30 days"
    assert said(0, 1, 40, 140) == "You chose this 4 times"


def test_trending_is_said_only_of_this_weeks_risers():
    lists = [["steady"] + ["riser"] * (day >= 54) for day in range(60)]
    times = [[START + day * DAY, START + day * DAY + 60] for day in range(60)]
    model = Recommender("popular").fit(frame(lists, times))

    def trending(day):
        answer = model.recommend(at=START + day * DAY, explain=True)
        return [entry.item for entry in answer if "Trending this week" in texts(entry)]

    assert (trending(60), trending(90)) == (["riser"], [])
