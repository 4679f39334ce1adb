"""Learning from what items are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TINY, frame

from srplr import Recommender
from srplr.data.terms import TermWeights, terms
from srplr.ingest.reader import read_log
from srplr.recipes import text_model
from srplr.signals.telling_columns import telling_columns

THEMES, EACH = 12, 40
HAN = "山川風花雪月星海林火石雲"
DESCRIPTIONS = {
    "words": lambda theme, n: {"title": f"Model {n} for theme{theme} fans"},
    "unspaced": lambda theme, n: {"title": f"新しい{HAN[theme]}{HAN[theme]}の商品"},
    "category": lambda theme, n: {"brand": f"Maker {theme}"},
    "number": lambda theme, n: {"price": round(3.0**theme * (1 + n / 1000), 3)},
    "vector": lambda theme, n: {
        "image": (np.eye(THEMES)[theme] + 0.1 * np.sin(n * np.arange(THEMES))).tolist()
    },
}


def table(describe, numbers=range(EACH)):
    return pd.DataFrame(
        {"item_id": f"{theme}-{n}", **describe(theme, n)}
        for theme in range(THEMES)
        for n in numbers
    )


def fans(users=900):
    """Each keeps to one theme, in too few events for counting to find all of it."""
    rng = np.random.default_rng(0)
    rows = [
        (u, f"{u % THEMES}-{n}") for u in range(users) for n in rng.choice(EACH, 3, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def themes(answer):
    return [int(item.split("-")[0]) for item in answer.ids]


@pytest.mark.parametrize("kind", DESCRIPTIONS)
def test_a_new_item_finds_its_people_without_training(kind, tmp_path):
    options = TINY | {"epochs": 2} if kind in ("words", "vector") else {"model": "rules"}
    Recommender(**options).fit(fans(), table(DESCRIPTIONS[kind]), out=tmp_path)
    model, launched = Recommender.load(tmp_path), table(DESCRIPTIONS[kind], [77])
    change = model.update(items=launched)
    assert (change["new_items"], change["changed_items"], model.info()["updates"]) == (12, 0, 0)
    first = [themes(model.recommend(user=u, allow=launched.item_id))[0] for u in range(THEMES)]
    assert first == list(range(THEMES))
    assert all(f"{u}-77" in model.recommend(user=u, k=45).ids for u in range(THEMES))
    assert set(themes(model.recommend(["5-77"], k=5))) == {5}

    moved = pd.DataFrame([{"item_id": "5-77", **DESCRIPTIONS[kind](9, 77)}])
    assert model.update(items=moved)["changed_items"] == 1
    assert set(themes(model.recommend(["5-77"], k=5))) == {9}


def test_a_column_that_the_fit_never_saw_filters_and_changes_no_score(tmp_path):
    items = table(DESCRIPTIONS["words"])
    Recommender(**TINY, epochs=1).fit(fans(300), items, out=tmp_path)

    def scores(model):
        answers = model.recommend(user=5), model.similar_items("5-1")
        return [answer.to_dict()["items"] for answer in answers]

    before = scores(Recommender.load(tmp_path))
    shelved = items[["item_id"]].assign(shelf=[f"S{n % 7}" for n in range(len(items))])
    changes = Recommender.load(tmp_path).update(items=shelved[:-1], out=tmp_path)
    assert changes["notes"][-1].startswith("New columns: shelf. ")
    model = Recommender.load(tmp_path)
    vectors = model._engine.pipeline.signals["network"].network.catalogue
    assert not model.update(items=shelved.assign(shelf=shelved.shelf[::-1].to_numpy()))["notes"]
    assert scores(model) == before
    assert model._engine.pipeline.signals["network"].network.catalogue is vectors
    assert len(model.recommend(user=5, where="shelf = S3")) == 10


def test_content_helps_and_shuffled_content_does_no_harm():
    items, log = table(DESCRIPTIONS["words"]), fans(500)
    shuffled = items.assign(title=np.random.default_rng(0).permutation(items.title))

    def precision(items):
        models = (Recommender("rules", seed=seed).fit(log, items) for seed in range(3))
        lists = (m.recommend_many({"user": user} for user in range(300)) for m in models)
        return np.median(
            [
                np.mean([np.array(themes(o)) == u % THEMES for u, o in enumerate(own)])
                for own in lists
            ]
        )

    without = precision(None)
    assert precision(items) > 0.99 > without + 0.02
    assert precision(shuffled) > without - 0.02


@pytest.mark.parametrize("kind", DESCRIPTIONS)
def test_a_column_tells_unless_it_is_shuffled_or_constant(kind):
    items = table(DESCRIPTIONS[kind])
    name = items.columns[1]
    shuffled = items[name].sample(frac=1, random_state=0).to_numpy()
    log = read_log(fans(), items=items.assign(noise=shuffled, shop="Ours"))
    assert telling_columns(log) == [name]


def test_the_network_learns_nothing_from_shuffled_content():
    items = table(DESCRIPTIONS["words"])
    shuffled = items.assign(title=np.random.default_rng(0).permutation(items.title))

    def weights(items, **options):
        model = Recommender(**TINY | {"epochs": 1} | options).fit(fans(), items)
        return model.state.pipeline.signals["network"].state()

    assert "bags.terms" in weights(items)
    np.testing.assert_equal(weights(shuffled), weights(shuffled, network_content="none"))


def test_a_model_without_content_offers_no_item_without_events():
    model = Recommender("rules", without=["content"]).fit(
        fans(), table(DESCRIPTIONS["words"], [0, 77])
    )
    assert not any(item.endswith("-77") for item in model.recommend(user=0, k=999).ids)


def test_tf_idf_by_hand():
    items = pd.DataFrame({"item_id": [*"abc"], "title": ["Red fox", "ＲＥＤ, hen", "Fox"]})
    catalogue = read_log(pd.DataFrame({"user": [1], "item": ["a"]}), items=items).catalogue
    found = terms(catalogue, catalogue.items.codes("abc"), 20)
    vectors = TermWeights.of(found).weigh(found)
    red, hen = np.log(4 / 2), np.log(4)  # fox is as common as red; no pair of words is shared
    expected = [2, red / np.hypot(red, hen) / 2**0.5, 1 / 2**0.5]
    assert (vectors @ vectors.T).toarray()[0] == pytest.approx(expected)


def test_each_text_is_encoded_once_and_never_for_a_server(monkeypatch):
    asked = []

    def encode(_, texts):
        asked.extend(texts)
        return np.array([[len(text), 1, text.count("1")] for text in texts], np.float32)

    monkeypatch.setattr(text_model, "encode", encode)
    items = table(lambda theme, n: {"title": f"Theme {theme}"})
    model = Recommender("rules", text_model="any").fit(fans(100), items)
    assert sorted(asked) == sorted(set(items.title))
    asked.clear()
    items.loc[0, "title"] = "Renamed"
    model.update(items=items, encode_text=False)
    assert not asked
    model.update(items=items)
    assert asked == ["Renamed"]


def test_a_pretrained_encoder_knows_words_that_the_log_has_not():
    hub = pytest.importorskip("huggingface_hub", reason="needs the extra 'text'")
    weights = hub.try_to_load_from_cache(
        "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
    )
    if not isinstance(weights, str):
        pytest.skip("all-MiniLM-L6-v2 is not in the Hugging Face cache")
    kin = {
        "dog": "puppy",
        "cat": "kitten",
        "guitar": "ukulele",
        "bread": "baguette",
        "car": "sedan",
    }
    kin |= {"rose": "tulip", "boat": "yacht", "shirt": "blouse", "coffee": "espresso"}
    kin |= {"football": "soccer", "doctor": "physician", "rain": "drizzle"}
    old, new = list(kin), list(kin.values())
    model = Recommender("rules", text_model=str(Path(weights).parent))
    model.fit(fans(), table(lambda theme, n: {"title": old[theme]}))
    launched = table(lambda theme, n: {"title": new[theme]}, [77])
    model.update(items=launched)
    answers = (model.similar_items(f"{u}-0", 1, allow=launched.item_id) for u in range(THEMES))
    assert sum(themes(answer) == [u] for u, answer in enumerate(answers)) >= 11


def test_in_a_large_log_useless_content_changes_no_score_and_still_finds_similar_items(tmp_path):
    rng = np.random.default_rng(0)
    events = frame(
        (rng.integers(1, 40, (1500, 8)).cumsum(1) + rng.integers(600, size=(1500, 1))) % 600
    )
    titles = [f"w{word}" for word in rng.integers(50, size=601)]
    items = pd.DataFrame({"item_id": range(600), "title": titles[:600]})
    plain = Recommender("rules", without=["content"]).fit(events, items)
    Recommender("rules").fit(events, items, out=tmp_path)
    model = Recommender.load(tmp_path)
    assert model.recommend_all().equals(plain.recommend_all())
    model.update(items=pd.DataFrame({"item_id": ["new"], "title": titles[600:]}))
    assert model.similar_items("new", k=1).items[0].title == titles[600]
    assert "new" in model.recommend(user="u1", new_items=1).ids
