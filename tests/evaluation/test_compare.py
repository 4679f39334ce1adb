import json

import pandas as pd
import pytest
from support import frame, ring

import srplr


@pytest.fixture
def events(tmp_path):
    frame(ring()).to_pandas().to_csv(tmp_path / "events.csv", index=False)
    return tmp_path / "events.csv"


def test_compare_finds_no_difference_to_itself_and_the_planted_winner(cli, events, tmp_path):
    report, cases = tmp_path / "report.html", tmp_path / "cases.csv"
    words = "--models sasrec,sasrec,popular,rules:seed=5 --seeds 2 --epochs 2 --dim 16 --json"
    status, out, _ = cli("compare", events, *words.split(), "--report", report, "--per-user", cases)
    result = json.loads(out)
    models = result["models"]
    differences = [model["seen_masked"]["difference"]["ndcg@10"] for model in models.values()]
    assert status == 0
    assert differences[1] == {"mean": 0, "low": 0, "high": 0}
    assert differences[2]["high"] < 0 < differences[3]["low"]
    assert result["ranking"] == ["rules:seed=5", "sasrec", "sasrec (2)", "popular"]
    assert result["verdict"].startswith("rules:seed=5 is clearly the most accurate")
    assert models["sasrec"]["seen_masked"]["difference_from_best"]["ndcg@10"]["high"] < 0
    assert models["sasrec"]["seen_masked"]["seed_spread"]["ndcg@10"] > 0
    assert all(model["settings"]["refit"] for model in models.values())
    assert len(pd.read_csv(cases)) == 4 * 2 * 200
    assert result["verdict"] in report.read_text("utf-8")


def test_a_tie_names_no_winner_and_nothing_empty_is_drawn(cli, events, tmp_path):
    report = tmp_path / "report.html"
    out = cli("compare", events, "--models", "popular,popular", "--report", report)[1]
    page = report.read_text("utf-8")
    assert out.startswith("There is no clear winner between popular and popular (2).")
    assert "Seen items masked (as served)" in out
    assert page.count("<img") == 1
    for empty in ("SD over seeds", "Best epoch", "Learning curves", "events in the history"):
        assert empty not in out + page


def test_each_model_is_judged_as_it_serves():
    again = frame([[user % 7, 10 + user, user % 7, user % 7] for user in range(70)])
    result = srplr.compare(again, ["popular:seen=mask", "popular:seen=keep"])
    assert result.ranking[0] == "popular:seen=keep"
    assert "Seen items kept (as served by popular:seen=keep)" in str(result)


def test_an_option_goes_to_the_models_that_have_it():
    events = frame(ring(users=40)).append_column("event_type", [["view", "buy"] * 120])
    models = ["rules", "rules:target_events=", "popular"]
    result = srplr.compare(events, models, target_events="buy").to_dict()
    told = [result["models"][name]["settings"].get("target_events") for name in models]
    assert (result["protocol"]["target_events"], told) == (["buy"], [["buy"], [], None])
    with pytest.raises(srplr.SrplrError, match="'dim' applies to none"):
        srplr.compare(events, ["rules", "popular"], dim=8)


@pytest.mark.parametrize("option", ["--report", "--per-user"])
@pytest.mark.parametrize("name", ["", "events.csv", "events.csv/inside.csv"])
def test_a_bad_output_path_is_refused_before_training(cli, events, option, name):
    before = events.read_bytes()
    status, _, errors = cli("compare", events, "--models", "popular", option, events.parent / name)
    assert (status, events.read_bytes()) == (1, before)
    assert errors.startswith("error: Cannot write")
