import functools
import hashlib
import http.server
import threading
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from support import events_of, frame, ring

import srplr
from srplr.errors import DataError
from srplr.ingest import datasets
from srplr.ingest.reader import read_log
from srplr.settings import Reading

AWKWARD = ["007", "7", "0", "NA", "null", "é", "7.0", str(2**53), str(2**53 + 1), "#1"]


@pytest.fixture
def read(tmp_path):
    def run(content, items=None, **reading):
        (tmp_path / "events.csv").write_text(content, "utf-8")
        if items:
            (tmp_path / "items.csv").write_text(items, "utf-8")
        path = items and tmp_path / "items.csv"
        return read_log(tmp_path / "events.csv", Reading(**reading), path).prepared()

    return run


def test_ids_are_opaque_text(read):
    log = read("user,item\n" + "".join(f"{u},{i}\n" for u in AWKWARD for i in AWKWARD))
    assert events_of(log) == dict.fromkeys(AWKWARD, AWKWARD)


def test_large_integers_survive_json_and_frames(read):
    rows = [{"user": 1, "item": 2**53}, {"user": 1, "item": 2**53 + 1}]
    lines = "\n".join(str(row).replace("'", '"') for row in rows)
    for log in (read(lines), read_log(pd.DataFrame(rows))):
        assert events_of(log) == {"1": [str(2**53), str(2**53 + 1)]}


@pytest.mark.parametrize(
    "form",
    ["170000000000000000{}", "1700000000.00000000{}", "2024-01-01T01:00:00.00000000{}+01:00"],
)
def test_times_keep_full_precision_and_ties_keep_file_order(form, read):
    rows = zip("zybxa", (2, 1, 2, 0, 2), strict=True)
    log = read("user,item,time\n" + "".join(f"u,{i},{form.format(t)}\n" for i, t in rows))
    assert events_of(log) == {"u": list("xyzba")}


def test_every_row_is_accounted_for(read):
    log = read("user,item,time\na,x,1\n,x,2\n ,y,2\nb,,3\nb,y,\n,,\nb,z,4\n")
    assert events_of(log) == {"a": ["x"], "b": ["z"]}
    assert log.summary.rows == 7
    assert log.summary.left_out == {
        "blank user": 2,
        "blank item": 1,
        "blank time": 1,
        "no user and no item": 1,
    }


def test_ids_written_as_floats():
    users = [17850.0, 17850.0, float("nan")]
    for table in (pd.DataFrame, pa.table):
        log = read_log(table({"user": users, "item": ["a", "b", "c"]}))
        assert events_of(log) == {"17850": ["a", "b"]}
        assert log.users.codes(["17850", "17850.0", 17850, "1785"]).tolist() == [0, 0, 0, -1]


@pytest.mark.parametrize("name", ["NA", "0"])
def test_a_placeholder_is_not_one_person(name, read):
    content = "user,item\n" + f"{name},x\n" * 40 + "a,x\na,y\nb,x\n"
    assert read(content).summary.left_out == {f"placeholder user '{name}'": 40}
    assert name in read(content, keep_placeholders=True).users.ids


def test_sessions_stand_in_and_two_columns_give_the_order(read):
    content = "session_id;user_id;item_id;timeframe;eventdate\n"
    content += (
        "1;NA;c;5;2016-05-10\n1;NA;b;1000;2016-05-09\n1;NA;a;900;2016-05-09\n2;NA;a;1;2016-05-09\n"
    )
    for reading in ({}, {"user_column": "session_id", "time_column": "eventdate,timeframe"}):
        assert events_of(read(content, **reading)) == {"1": ["a", "b", "c"], "2": ["a"]}


SIGNED = "user,item,event,rating,qty\nu,a,buy,5,1\nu,b,Skip,4,2\nu,c,view,2,1\nu,d,buy,,-1\n"


@pytest.mark.parametrize(
    ("reading", "liked"),
    [
        ({}, [1, 1, 1, 1]),
        ({"dislike_events": ("skip",)}, [1, 0, 1, 1]),
        ({"dislike_rating": 2}, [1, 1, 0, 1]),
        ({"dislike_returns": True}, [1, 1, 1, 0]),
        ({"event_types": ("buy",), "dislike_events": ("skip",)}, [1, 0, 1]),
    ],
)
def test_dislikes_are_never_guessed(reading, liked, read):
    assert read(SIGNED, **reading).events.liked.tolist() == liked


def test_a_missing_rating_is_no_dislike(read):
    log = read("user,item,rating\na,x,1\na,y,NA\na,z,\n", dislike_rating=2)
    assert log.events.liked.tolist() == [False, True, True]


def test_a_misspelt_event_type_is_refused(read):
    with pytest.raises(DataError, match="buy, skip, view"):
        read(SIGNED, event_types=("purchase",))


def test_k_core_repeats_until_stable(read):
    log = read("user,item\na,x\na,y\nb,x\nb,y\nc,y\nc,z\nd,z\n", k_core=2)
    assert events_of(log) == {"a": ["x", "y"], "b": ["x", "y"]}
    assert log.summary.left_out == {"outside the 2-core": 3}


@pytest.mark.parametrize(
    "items",
    [
        'movieId,title,genres\n1,"Up, Up",A|B\n2,Down,\n',
        "1::Up, Up::A|B\n2::Down::\n",
        "item_id:token\ttitle:token\tclass:token_seq\n1\tUp, Up\tA B\n2\tDown\t\n",
    ],
)
def test_titles_and_categories(items, read):
    details = read("user,item\nu,1\nu,2\n", items).catalogue
    assert [(details.title(c), details.categories(c)) for c in details.items.codes("12")] == [
        ("Up, Up", ["A", "B"]),
        ("Down", []),
    ]


@pytest.mark.parametrize(("clock", "baskets"), [(" 10:{}0:00", True), ("", False)])
def test_ties_are_baskets_unless_the_log_has_only_dates(clock, baskets, read):
    times = [f"2024-01-0{day}{clock.format(day)}" for day in (1, 2, 3)]
    rows = (f"{user},{item},{time}\n" for user in "ab" for time in times for item in "xyzw")
    assert read("user,item,time\n" + "".join(rows)).events.baskets == baskets


def test_inspect_tells_order_from_chance():
    walks = ring(users=300)
    facts = srplr.inspect(frame(walks))
    assert (facts["users"], facts["items"], facts["events"]) == (300, 30, 1800)
    assert facts["order_signal"]["verdict"] == "order matters"
    shuffled = frame(walks).to_pandas().sample(frac=1, random_state=0).drop(columns="time")
    assert srplr.inspect(shuffled)["order_signal"]["verdict"] == "none found"


def test_a_named_dataset_is_downloaded_checked_and_cached(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "films.zip", "w") as archive:
        archive.writestr("films/ratings.dat", "1::7::5::978300760\n1::8::3::978300700\n")
        archive.writestr("films/movies.dat", "7::Misérables::Drama\n".encode("latin-1"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("SRPLR_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def offer(digest):
        members = ("films/ratings.dat", "films/movies.dat")
        dataset = datasets.Dataset(
            f"http://127.0.0.1:{server.server_port}/", "films.zip", digest, members, "latin-1"
        )
        monkeypatch.setitem(datasets.DATASETS, "films", dataset)

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        offer("0" * 64)
        with pytest.raises(DataError, match="checksum"):
            read_log("films")
        offer(hashlib.sha256((tmp_path / "films.zip").read_bytes()).hexdigest())
        assert events_of(read_log("films")) == {"1": ["8", "7"]}
        server.shutdown()
    assert "Misérables" in read_log("films").catalogue.column("title").to_pylist()
