import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import ring

from srplr.evaluation.runs import VIEWS, Run
from srplr.paper.claims import FAILS, HOLDS, IN_PART, NOT_RUN, UNDECIDED, claims, summary
from srplr.paper.findings import Findings
from srplr.paper.report import write_report
from srplr.pipeline.metrics import Outcomes

RESULTS, USERS = Path(__file__).parents[2] / "results", 20_000


@pytest.fixture
def plant(tmp_path):
    """Write records whose NDCG@10 is given: that share of the users have a hit at rank 1."""
    facts = Run.load(RESULTS / "toys.sasrec.seed0.json").facts
    facts["protocol"]["cases"] = USERS

    def write(figures, seed=0):
        for name, share in figures.items():
            hits = np.zeros((USERS, 10), bool)
            hits[: round(share * USERS), 0] = True
            outcomes = Outcomes(hits, np.ones(USERS, int), np.arange(USERS), 1.0)
            own = facts | {"settings": facts["settings"] | {"seed": seed}}
            Run(own, dict.fromkeys(VIEWS, outcomes)).save(tmp_path / f"toys.{name}.seed{seed}.json")
        return Findings(tmp_path)

    return write


@pytest.mark.parametrize(
    ("sasrec", "caser", "verdict"),
    [(0.12, 0.12, HOLDS), (0.12, 0.1, IN_PART), (0.12, 0.08, FAILS), (0.1, 0.1, FAILS)],
)
def test_the_verdict_on_the_logic_follows_the_records(plant, sasrec, caser, verdict):
    findings = plant({"sasrec": 0.1, "caser": 0.1, "sasrec-l": sasrec, "caser-l": caser})
    assert [claim.verdict for claim in claims(findings)] == [verdict, *[NOT_RUN] * 3]


@pytest.mark.parametrize(
    ("changed", "needed", "flat"),
    [(0.1, FAILS, HOLDS), (0.095, HOLDS, UNDECIDED), (0.05, HOLDS, FAILS), (0.2, FAILS, FAILS)],
)
def test_the_verdicts_on_the_logic_loss_follow_the_records(plant, changed, needed, flat):
    findings = plant({"sasrec-l": 0.1, "sasrec-l.logic_weight=0": changed})
    assert [claim.verdict for claim in claims(findings)][1:3] == [needed, flat]


def test_a_difference_shows_its_own_baseline_on_the_same_seeds(plant):
    plant({"sasrec-l": 0.1})
    findings = plant({"sasrec-l": 0.2, "sasrec-l.logic_weight=0": 0.15}, seed=1)
    changed, usual = findings.table("lambda", "toys").rows
    assert changed[2] == usual[2].split()[0] == "0.1500"
    assert changed[-1].startswith("0.1500 - 0.2000 = -0.0500")


def test_the_report_draws_only_what_was_run(plant, tmp_path):
    findings = plant({"sasrec": 0.1, "sasrec-l": 0.04})
    assert summary(findings).endswith("Short of that: sasrec-l on Toys (43%).")  # .04 / .0919
    write_report(findings, tmp_path / "report.html")
    shown, folded = (tmp_path / "report.html").read_text("utf-8").split("<details>", 1)
    assert re.findall("<h2>(.*?)</h2>", shown) == ["How to read the tables", "Table 2: the models"]
    assert (shown.count("<img"), shown.count("<caption")) == (1, 1)
    assert "Figure 2: ablations, on Toys: all of it." in folded


@pytest.mark.parametrize(("theirs", "said"), [(0.09, True), (0.08, False)])
def test_the_summary_names_a_gap_that_the_authors_settings_close(plant, theirs, said):
    findings = plant({"sasrec-l": 0.04, "sasrec.authors": 0.1, "sasrec-l.authors": theirs})
    assert summary(findings).endswith("authors' code reach it for sasrec-l on Toys.") == said


@pytest.mark.parametrize(
    ("plain", "tag", "verdict"),
    [("authors-config", "authors-config", HOLDS), ("authors", "authors-training", NOT_RUN)],
)
def test_only_the_authors_own_settings_bear_on_their_claim(plant, plain, tag, verdict):
    assert claims(plant({f"sasrec.{plain}": 0.1, f"sasrec-l.{tag}": 0.12}))[0].verdict == verdict


def test_without_records_the_report_says_so(cli, tmp_path):
    status, out, _ = cli("reproduce", "--report-only", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert status == 0
    assert "There are no records" in out and "There are no records" in page
    assert "<table" not in page and "<img" not in page


def test_every_kept_record_belongs_to_the_grid():
    assert sum(map(len, Findings(RESULTS).runs.values())) == len(list(RESULTS.glob("*.json")))


@pytest.fixture
def small_toys(tmp_path, monkeypatch):
    data = tmp_path / "toys.txt"
    data.write_text("".join(f"{u} {' '.join(map(str, walk))}\n" for u, walk in enumerate(ring())))
    monkeypatch.setattr("srplr.ingest.reader.fetch", lambda name: (data, None))


def test_reproduce_records_and_resumes(cli, tmp_path, small_toys):
    words = ["reproduce", "lambda", "--datasets", "toys", "--out", tmp_path, "--values"]
    assert cli(*words, "0", "--epochs", 1)[0] == 0
    status, out, errors = cli(*words, "0,0.5", "--epochs", 1)
    assert status == 0
    assert re.findall("Running (.*)", errors) == ["toys.sasrec-l.seed0"]
    assert out.partition("Not run:\n")[2].count("λ = ") == 9
    assert "(0.0919)" in (tmp_path / "report.html").read_text("utf-8")

    record = tmp_path / "toys.sasrec-l.logic_weight=0.seed0.json"
    assert (
        Run.load(record).metric("seen_kept", "ndcg@10").mean()
        == json.loads(record.read_text())["seen_kept"]["ndcg@10"]
    )
    assert "another epochs" in cli(*words, "0", "--epochs", 2)[2]


def test_the_kept_records_are_not_run_again(cli, tmp_path, small_toys):
    """They are of the real Toys, so only their data's digest is made that of the stand-in."""
    cli(
        "reproduce", "table2", "--datasets=toys", "--models=sasrec", "--epochs=1", "--out", tmp_path
    )
    digest = Run.load(tmp_path / "toys.sasrec.seed0.json").facts["protocol"]["data"]
    for path in RESULTS.glob("toys.*.json"):
        record = json.loads(path.read_text("utf-8"))
        record["protocol"]["data"] = digest
        (tmp_path / path.name).write_text(json.dumps(record))
    parts = ["table2", "controls", "ablation"]
    status, _, errors = cli("reproduce", *parts, "--datasets", "toys", "--out", tmp_path)
    assert (status, errors) == (0, "")
