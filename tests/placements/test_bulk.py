"""Tables of lists, their files, and the command line."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from support import frame

from srplr import Recommender

RISKY = ["=1+1", "@SUM(A1)", "+44 20 7946 0958", "@bob:matrix.org"]
PLAIN = ["-5", "007", 'a,"b"', "@ann"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd") / "model"
    items = pa.table({"item": RISKY + PLAIN, "title": ["+cmd|' /c'!A1 \x1b[2J\x9b"] * 8})
    Recommender("popular").fit(frame([RISKY + PLAIN, ["other"]]), items, out=folder)
    return folder


def test_a_csv_is_safe_and_says_which_ids_it_changed(cli, odd):
    _, out, errors = cli("recommend", odd, "--all-users")
    rows = [row for row in rows_of(out) if row["user"] == "u1"]
    assert {row["item"] for row in rows} == {*PLAIN, *(f"'{name}" for name in RISKY)}
    assert {row["title"][:2] for row in rows} == {"'+"}
    assert not {"\x1b", "\x9b"} & set(out)
    assert "were changed (4, such as '+44 20 7946 0958')" in errors


def test_parquet_and_an_exact_csv_change_nothing(cli, odd, tmp_path):
    errors = cli("recommend", odd, "--user", "u1", "--out", tmp_path / "a.csv", "--exact")[2]
    cli("recommend", odd, "--user", "u1", "--out", tmp_path / "a.parquet")
    assert "changed" not in errors
    assert {row["item"] for row in rows_of((tmp_path / "a.csv").read_text())} == {*RISKY, *PLAIN}
    assert set(pyarrow.parquet.read_table(tmp_path / "a.parquet")["item"].to_pylist()) == {
        *RISKY,
        *PLAIN,
    }


@pytest.mark.parametrize("name", ["last.csv", "last.parquet"])
def test_last_weeks_lists_are_not_sent_again(cli, odd, tmp_path, name):
    cli("recommend", odd, "--all-users", "-k", 6, "--out", tmp_path / name)
    again = "recommend", odd, "--all-users", "--exclude-by-user", tmp_path / name
    sent = Recommender.load(odd).recommend(user="u1", k=6).ids
    rest = {*RISKY, *PLAIN} - set(sent)
    assert set(sent) & set(RISKY)
    assert {row["item"] for row in rows_of(cli(*again, "--exact")[1])} == rest
    lines = [json.loads(line) for line in cli(*again, "--json")[1].splitlines()]
    assert [{entry["item"] for entry in line["items"]} for line in lines] == [set(), rest]


def test_exclusions_are_each_users_own_however_many(store):
    best = store.recommend(user="u1", k=400).ids
    table = store.recommend_all(["u1", "u13"], exclude_by_user={"u1": best}).to_pandas()
    first, second = (table.item[table.user == user].tolist() for user in ("u1", "u13"))
    assert len(first) == 10
    assert not set(first) & set(best)
    assert second == store.recommend(user="u13").ids


def test_a_table_marks_fallbacks_and_leaves_an_unknown_confidence_empty(store):
    table = store.recommend_all(["nobody", "u1"], k=1, confidence=True, dislikes=["s1-2"])
    assert table["fallback"].to_pylist() == [True, False]
    assert table["confidence"].to_pylist() == [None, None]


def test_the_commands_give_what_python_gives(cli, store, store_folder):
    def asked(command, *words):
        return json.loads(cli(command, store_folder, *words, "--json")[1])

    options = "--where", "price < 30", "--boost", "brand:maker0:2", "--variety", 0.3, "-k", 4
    fields = {"where": "price < 30", "boost": {"brand:maker0": 2}, "variety": 0.3, "k": 4}
    expected = store.recommend(user="u1", cart=["s1-4"], max_seen=1, **fields)
    assert (
        asked("recommend", "--user", "u1", "--cart", "s1-4", "--max-seen", 1, *options)
        == expected.to_dict()
    )
    assert asked("similar", "s1-4", *options) == store.similar_items("s1-4", **fields).to_dict()
    assert asked("trending", *options) == store.trending(**fields).to_dict()
    assert asked("newest", *options) == store.newest(**fields).to_dict()
    assert asked("audience", "s1-9", "-k", 3) == store.audience("s1-9", 3).to_dict()
    assert asked("search", "red", "-k", 2) == {"items": store.search("red", 2), "total": 300}


def test_a_typed_title_beats_an_id_and_a_filter_can_be_stored(cli, tmp_path):
    items = pa.table({"item": ["300", "1", "2"], "title": ["Quiz Show", "300 (2007)", "Heat"]})
    Recommender("popular").fit(frame([["300", "1", "2"]]), items, out=tmp_path)
    out = cli("recommend", tmp_path, "300")[1]
    assert "Quiz Show" in out
    assert "for 300 (2007)." in out
    assert "Quiz Show" not in cli("recommend", tmp_path, "2", "300")[1]
    assert cli("default-where", tmp_path, "NOT text:heat")[0] == 0
    rows = rows_of(cli("similar", tmp_path, "--all-items")[1])
    assert {(r["anchor"], r["item"]) for r in rows} == {
        ("300", "1"),
        ("1", "300"),
        ("2", "1"),
        ("2", "300"),
    }
