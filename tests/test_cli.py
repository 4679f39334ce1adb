import json
import subprocess
import sys

import pandas as pd
import pytest
from support import frame, ring

import srplr


@pytest.fixture
def events(tmp_path):
    frame(ring()).to_pandas().to_csv(tmp_path / "events.csv", index=False)
    return tmp_path / "events.csv"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "srplr", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "duckdb", "rich"}
    assert "--logic-weight" in done.stdout


def test_demo(cli, tmp_path):
    status, out, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    assert "synthetic" in out
    assert "Because you liked Laptop" in out
    assert json.loads(cli("inspect", tmp_path / "events.csv", "--json")[1])["items"] == 96


def test_options_win_over_the_toml_file(cli, events, tmp_path):
    (tmp_path / "c.toml").write_text('model = "gru4rec"\nepochs = 1\ndim = 8\nuser-column = "USER"')
    status, out, _ = cli(
        "fit", events, "--out", tmp_path / "m", "--config", tmp_path / "c.toml", "--dim", 4
    )
    settings = json.loads(cli("info", tmp_path / "m")[1])["settings"]
    assert (status, settings["model"], settings["epochs"], settings["dim"]) == (0, "gru4rec", 1, 4)
    assert "popularity" in out.splitlines()[-1]


def test_evaluate_prints_the_documented_json(cli, events):
    result = json.loads(cli("evaluate", events, "--model", "rules", "--json")[1])
    for view in ("seen_kept", "seen_masked"):
        low, high = result["popular"][view]["intervals"]["ndcg@10"]
        assert low < result["popular"][view]["ndcg@10"] < high < result[view]["ndcg@10"]
        assert {"hit@5", "hit@10", "mrr@5", "mrr@10", "ndcg@5", "coverage"} < result[view].keys()
    assert result["protocol"]["split"] == "leave-one-out"


@pytest.mark.parametrize(
    ("name", "read"), [("all.csv", pd.read_csv), ("all.parquet", pd.read_parquet)]
)
def test_all_users_to_a_file(cli, shop_folder, shop_model, tmp_path, name, read):
    assert cli("recommend", shop_folder, "--all-users", "-k", 3, "--out", tmp_path / name)[0] == 0
    table = read(tmp_path / name)
    assert list(table) == ["user", "rank", "item", "score", "title", "categories"]
    assert table["rank"].tolist() == [1, 2, 3] * 800
    assert (
        table[table.user == "shopper-7"].item.tolist()
        == shop_model.recommend(user="shopper-7", k=3).ids
    )


def test_several_users_as_json_lines_and_a_deny_file(cli, shop_folder, tmp_path):
    (tmp_path / "deny.txt").write_text("keyboard\r\n\r\nMouse\r\n", "utf-16")
    words = [
        "--user",
        "shopper-1",
        "--user",
        "nobody",
        "-k",
        99,
        "--exclude-file",
        tmp_path / "deny.txt",
    ]
    lines = [
        json.loads(line) for line in cli("recommend", shop_folder, *words, "--json")[1].splitlines()
    ]
    assert [(line["user"], bool(line["fallback"])) for line in lines] == [
        ("shopper-1", False),
        ("nobody", True),
    ]
    assert len(lines[1]["items"]) == 94


def test_titles_cannot_control_the_terminal(cli, tmp_path):
    items = pd.DataFrame({"item": ["b"], "title": ["\x1b[2J[red]x\ny"]})
    srplr.Recommender("rules").fit(frame([["a", "b"]]), items, out=tmp_path)
    out = cli("recommend", tmp_path, "a", "--explain")[1]
    assert "[2J[red]x y" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit nowhere.csv --out m", "no file"),
        ("fit events.csv --out m --config bad.toml", "Unknown setting 'epoks'"),
        ("fit events.csv --out m --config nowhere.toml", "nowhere.toml"),
        ("fit events.csv --out m --epochs 0", "epochs"),
        ("fit events.csv --out m --epochs many", "--epochs"),
        ("fit events.csv --out m --user-column who", "no column 'who'"),
        ("fit events.csv --out m --device tpu --quiet", "device"),
        ("fit events.csv --out m --encoding klingon", "encoding"),
        ("fit events.csv --out .", "not a model"),
        ("fit events.csv", "--out"),
        ("recommend .", "no model"),
        ("update m events.csv", "no model"),
        ("recommend SHOP --query (laptop", "character 8"),
        ("recommend SHOP --all-users --out x.pdf", ".csv or .parquet"),
        ("similar SHOP labtop", 'Did you mean "Laptop"'),
        ("serve SHOP --host 0.0.0.0", "SRPLR_API_KEY"),
        ("reproduce table9", "table2"),
    ],
)
def test_a_mistake_gets_one_line(cli, events, shop_folder, monkeypatch, words, message):
    monkeypatch.chdir(events.parent)
    monkeypatch.delenv("SRPLR_API_KEY", raising=False)
    (events.parent / "bad.toml").write_text("epoks = 3")
    status, _, errors = cli(*(shop_folder if word == "SHOP" else word for word in words.split()))
    assert status != 0
    assert len(errors.splitlines()) == 1
    assert message in errors


def test_a_command_that_has_loaded_triton_ends_in_silence():
    pytest.importorskip("triton")
    code = "import triton; from srplr.cli import main; main(['--version'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == ""
