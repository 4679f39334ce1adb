"""Models saved by every release still open, whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import events_of, frame

from srplr import Recommender
from srplr.storage.folder import FORMAT_VERSION

FORMATS = Path(__file__).parents[1] / "storage" / "formats"


def examples(version):
    folders = sorted(path.parent for path in FORMATS.glob(f"{version}/*/expected.json"))
    return pytest.mark.parametrize("saved", folders, ids=lambda p: f"{p.parent.name}-{p.name}")


def scores(answer):
    return {entry.item: entry.score for entry in answer}


@examples(1)
def test_format_1_keeps_every_event_id_title_and_retired_item(saved):
    model = Recommender.load(saved)
    ids = json.loads(next(saved.glob("ids-*")).read_text())
    arrays, log = safetensors.numpy.load_file(next(saved.glob("histories-*"))), model.state.log
    assert (log.users.ids, log.items.ids) == (ids["users"][0], ids["items"][0])
    assert all(np.array_equal(getattr(log.events, name), arrays[name]) for name in arrays)
    for code, item in enumerate(log.items.ids):
        assert log.catalogue.title(code) == ids["titles"][item]
        assert log.catalogue.categories(code) == ids["categories"][item]
    assert model.state.retired == ["i5"]


@examples(1)
def test_format_1_ranks_as_it_did_and_goes_on_in_the_present_format(saved, tmp_path):
    model, (plain, *_) = Recommender.load(saved), json.loads((saved / "expected.json").read_text())
    now, then = scores(model.recommend(**plain["request"])), plain["scores"]
    assert now.keys() == then.keys()
    if model.state.pipeline.ranker:  # its counts are taken again, and trends by the clock
        assert np.corrcoef([[now[item], then[item]] for item in then], rowvar=False)[0, 1] > 0.97
    else:
        assert now == pytest.approx(then, abs=1e-3)
    model.save(tmp_path)
    again = Recommender.load(tmp_path)
    assert scores(again.recommend(**plain["request"])) == pytest.approx(now, abs=1e-5)
    again.update(frame([[]] * 99 + [["i1", "new"]]).append_column("rating", [[5, 5]]))
    assert events_of(again.state.log)["u99"] == ["i1", "new"]


@examples(f"[2-{FORMAT_VERSION}]")
def test_later_formats_score_as_when_they_were_saved(saved):
    model = Recommender.load(saved)
    for example in json.loads((saved / "expected.json").read_text()):
        answer = model.recommend(**example["request"])
        assert scores(answer) == pytest.approx(example["scores"], abs=1e-3)


def test_the_present_format_has_saved_examples():
    assert list((FORMATS / str(FORMAT_VERSION)).glob("*/expected.json"))


@examples(1)
def test_format_1_still_gives_a_stranger_the_most_popular_items(saved):
    model = Recommender.load(saved)
    log = model.state.log
    counts = dict(zip(log.items.ids, log.events.popularity, strict=True))
    best = sorted((n for item, n in counts.items() if item != "i5"), reverse=True)
    assert counts[model.recommend([]).ids[0]] >= best[2]
