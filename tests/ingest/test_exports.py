"""Exports in the shapes that shops, trackers and research tools write them."""

import bz2
import gzip
import json
import lzma
import shlex
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import events_of

import srplr
from srplr.data.events import DAY, SECOND
from srplr.data.moments import nanoseconds
from srplr.errors import AmbiguousData, DataError
from srplr.ingest.reader import read_log
from srplr.settings import Reading

FIRST = datetime(2024, 3, 13, 9, tzinfo=UTC)
WALKS = {f"{100 + n}": [f"{500 + (7 * n + 3 * step) % 20}" for step in range(4)] for n in range(12)}
# Newest first, so that only the times can give the order.
ROWS = [
    (user, item, FIRST + timedelta(days=int(user) % 5, hours=step))
    for step in (3, 2, 1, 0)
    for user, items in WALKS.items()
    for item in [items[step]]
]


def lines(header, row):
    """A file with `row` filled in for each event: u, i, t, the epoch s and the row's number n."""
    values = [{"u": u, "i": i, "t": t, "s": int(t.timestamp())} for u, i, t in ROWS]
    return (
        header
        + "\n" * bool(header)
        + "".join(row.format(**v, n=n) + "\n" for n, v in enumerate(values))
    )


def records(make):
    return "\n".join(json.dumps(make(u, i, int(t.timestamp()))) for u, i, t in ROWS)


def per_user(make):
    own = {user: [(i, int(t.timestamp())) for u, i, t in ROWS if u == user] for user in WALKS}
    return [make(user, events) for user, events in own.items()]


PLAIN = lines("user_id,item_id,timestamp", "{u},{i},{s}")
EXPORTS = {
    "time in column 2": lines("", "{u},{t:%FT%T}Z,{i},0"),
    "epoch in column 2": lines("", "{u},{s},{i}"),
    "coordinates before the item": lines("", "{u}\t{t:%FT%T}Z\t30.{n}1\t-97.{n}1\t{i}"),
    "event type first": lines("", "view,{u},{i},{t:%F %T}"),
    "row numbers first": lines("", "{n},{u},{i},{s}"),
    "date and clock without a header": lines("", "{u},{i},{t:%F},{t:%T}"),
    "year to hour": lines(
        "user,item,year,month,day,hour", "{u},{i},{t.year},{t.month},{t.day},{t.hour}"
    ),
    "day beside a time": lines("user,item,day,seen", "{u},{i},{t.day},{t:%F %T}"),
    "date beside a time": lines("user,item,date,logged", "{u},{i},{t:%Y%m%d},{t:%F %T}"),
    "date beside an epoch": lines("user,item,date,time_ms", "{u},{i},{t:%F},{s}000"),
    "date and hour": lines("user,item,date,hour", "{u},{i},{t:%F},{t.hour}"),
    "sign-up date beside the time": lines(
        "user,item,signup_date,seen_at", "{u},{i},2020-01-01,{s}"
    ),
    "prefixed parts": lines(
        "user,item,date_day,date_month,date_year,date_hour", "{u},{i},{t:%d,%B,%Y,%H}"
    ),
    "to the hour, as one number": lines("user,item,time", "{u},{i},{t:%Y%m%d%H}"),
    "dots in the clock": lines("user,item,time", "{u},{i},{t:%F-%H.%M.%S}"),
    "mongodb": records(lambda u, i, s: {"user": {"$oid": u}, "sku": i, "ts": {"$date": s * 1000}}),
    "pasted": "```json\n// Events\n"
    + records(lambda u, i, s: {"user": u, "sku": i, "ts": s})
    + "\n```",
    "hour only": lines("user,item,time", "{u},{i},{t:%F %H}"),
    "compact": lines("user,item,time", "{u},{i},{t:%Y%m%d%H%M%S}"),
    "go": lines("user,item,time", "{u},{i},{t:%F %T} +0000 UTC"),
    "twitter": lines("user,item,time", "{u},{i},{t:%a %b %d %T} +0000 {t:%Y}"),
    "apache": lines("user,item,time", "{u},{i},{t:%d/%b/%Y:%T} +0000"),
    "javascript": lines("user,item,time", "{u},{i},{t:%a %b %d %Y %T} GMT+0000 (Coordinated)"),
    "in words": lines("user;item;time", "{u};{i};{t:%B %d}th, {t:%Y at %I:%M %p}"),
    "kanji": lines("user,item,time", "{u},{i},{t:%Y年%m月%d日 %T}"),
    "half-empty user": "user_id,anonymous_id,item,ts\n"
    + "".join(f"{'m' + u if int(u) % 3 else ''},{u},{i},{t.timestamp():.0f}\n" for u, i, t in ROWS),
    "prefixed names": lines("shop_customer_id,dim_product_id,ts", "{u},{i},{s}"),
    "the one other id": lines("user_id,dish_id,store_id,date", "{u},{i},{n},{t:%F %T}"),
    "stray quotes": lines("user\titem\ttime\tsong", '{u}\t{i}\t{s}\t"Open {n}')
    .replace('"Open 9\n', 'Mix 12"\n')
    .replace('"Open 3', '"Tiny" Waltz'),
    "quoted line breaks": lines("user\titem\tnote\ttime", '{u}\t{i}\t"two\nlines"\t{s}'),
    "backslashes": lines("user,note,item,time", '{u},"a \\"b\\", c",{i},{s}'),
    "quotes after spaces": lines("user, note, item, time", '{u}, "a, b", "{i}", {s}'),
    "short rows": lines("user,item,time,note", "{u},{i},{s}").replace("0\n", "0,hello\n", 5),
    "nested": records(lambda u, i, s: {"user": {"id": u}, "ts": s, "properties": {"sku": i}}),
    "ids of two types": records(
        lambda u, i, s: {"user": u if s % 7 else int(u), "item": i, "ts": s}
    ),
    "lists of events": json.dumps(
        {
            "data": per_user(
                lambda u, e: {"session": u, "events": [{"aid": i, "ts": s} for i, s in e]}
            )
        },
        indent=1,
    ),
    "lists side by side": json.dumps(
        per_user(lambda u, e: {"user": u, "items": [i for i, _ in e], "times": [s for _, s in e]})
    ),
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="events.txt", **reading):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(tmp_path / name, Reading(**reading)).prepared()

    return run


def assert_whole(log):
    assert events_of(log) == WALKS
    assert sorted(log.events.times // SECOND) == sorted(t.timestamp() for _, _, t in ROWS)
    assert log.summary.rows == len(log.events) + sum(log.summary.left_out.values())


@pytest.mark.parametrize("export", EXPORTS)
def test_exports(export, read):
    assert_whole(read(EXPORTS[export]))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, "zstd", "zip"])
def test_packed_files(pack, read, tmp_path):
    if pack == "zip":
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            for name in ("data/events.csv", "README.txt", "__MACOSX/._events.csv"):
                archive.writestr(name, PLAIN if name.startswith("data") else "words")
        assert_whole(read_log(tmp_path / "a.zip" / "data" / "events.csv"))
        data = (tmp_path / "a.zip").read_bytes()
    else:
        data = (
            pa.compress(PLAIN.encode(), pack, asbytes=True)
            if pack == "zstd"
            else pack(PLAIN.encode())
        )
    assert_whole(read(data))


def test_a_time_format_and_time_zones(read):
    assert_whole(read(lines("user,item,time", "{u},{i},{t:%j-%Y/%Hh}"), time_format="%j-%Y/%Hh"))
    forms = ["2024-03-13 04:00 EST", "2024-03-13T14:30:00+05:30", "13.03.2024 10:00 CET"]
    log = read("user;item;time\n" + "".join(f"u;i;{form}\n" for form in forms))
    assert {*log.events.times.tolist()} == {*map(nanoseconds, [*forms, FIRST])}


@pytest.mark.parametrize("time", [1_710_320_400.1234567, 1_710_320_400_123, "1.7103204E+9"])
def test_one_time_is_read_as_a_column_is(time):
    log = read_log(pa.table({"user": ["u"], "item": ["i"], "time": [time]}))
    assert log.events.times.tolist() == [nanoseconds(time)]
    assert nanoseconds(time) // SECOND == FIRST.timestamp()


def test_titles_keep_their_quotes(read):
    titles = ['"Unfinished Waltz', "Song", '"Tiny" Waltz', 'Mix 12"']
    log = read("user\titem\ttitle\n" + "".join(f"u\t{n}\t{t}\n" for n, t in enumerate(titles)))
    assert [log.catalogue.title(code) for code in log.items.codes("0123")] == titles


def test_review_headlines_are_not_titles(read):
    rows = (
        f"{u},{i},{['Great', 'Meh', 'Five Stars'][n % 3]}\n" for n, (u, i, _) in enumerate(ROWS)
    )
    assert read("user,item,title\n" + "".join(rows)).catalogue.title_column is None


@pytest.mark.parametrize(("name", "no"), [("label", "0"), ("is_click", "False"), ("click", "0.0")])
def test_rows_that_were_not_clicked_are_no_events(name, no, read):
    content = f"user,item,{name}\na,x,1\na,y,{no}\nb,y,1\n"
    log = read(content)
    assert (events_of(log), log.summary.left_out) == ({"a": ["x"], "b": ["y"]}, {f"{name} is 0": 1})
    assert len(read(content, label_column="none").events) == 3


@pytest.mark.parametrize("day", ["", ",2024-03-13"])
@pytest.mark.parametrize("prefix", ["", "#"])
def test_order_numbers_order_the_baskets(prefix, day, read):
    orders = [("a", 10, "xy"), ("b", 2, "yz"), ("a", 9, "zw"), ("b", 1, "wx")]
    rows = [f"{user},{prefix}{n},{item}{day}\n" for user, n, items in orders for item in items]
    log = read("user,order_number,item" + ",date" * bool(day) + "\n" + "".join(rows))
    assert events_of(log) == {"a": list("zwxy"), "b": list("wxyz")}
    assert (log.events.steps.tolist(), log.dated) == ([0, 0, 1, 1, 2, 2, 3, 3], bool(day))


@pytest.mark.parametrize(
    "content",
    [
        'user,items\na,"[1, 2, 3]"\nb,[4]\n',
        "user,item_ids\na,1|2|3\nb,4\n",
        "user,item\na,1 2 3\nb,4\n",
        "user\titem\na\t['1', '2', '3']\nb\t['4']\n",
        "user\titem_id_list\na\t1 2 3\nb\t4\n",
        "user:token\titem_id_list:token_seq\titem_id:token\na\t1 2\t3\nb\t\t4\n",
    ],
)
def test_lists_in_a_cell(content, read):
    assert events_of(read(content)) == {"a": ["1", "2", "3"], "b": ["4"]}


def test_a_basket_a_line(read):
    content = "oat milk,tea\ntea,jam,oat milk\njam\nbread,tea,jam,oat milk\n"
    with pytest.raises(AmbiguousData, match="--layout baskets"):
        read(content)
    baskets = list(events_of(read(content, layout="baskets")).values())
    assert baskets == [line.split(",") for line in content.splitlines()]
    headed = read("Item(s),Item 1,Item 2\n2,tea,jam\n1,jam,\n", layout="baskets")
    assert list(events_of(headed).values()) == [["tea", "jam"], ["jam"]]


def test_the_log_of_one_person(read):
    header = "endTime,artistName,trackName,msPlayed"
    log = read(lines(header, "{t:%F %H:%M},Band {u},Song {i},{n}000"))
    assert (log.users.ids, len(log.events), len(log.items)) == (["me"], 48, 20)
    with pytest.raises(AmbiguousData, match="--user-column who"):
        read(lines("who,item,time", "{u},{i},{s}"))
    assert read(PLAIN, user_column="none").users.ids == ["me"]


def test_all_doubts_come_at_once_in_a_command_that_works(tmp_path, cli):
    (tmp_path / "my log.csv").write_text("who is,what,date\na,x,01/02/2024\nb,y,03/02/2024\n")
    (tmp_path / "items.csv").write_text("ref,title\nx,Tea\ny,Jam\n")
    status, _, errors = cli("inspect", tmp_path / "my log.csv", "--items", tmp_path / "items.csv")
    command = shlex.split(errors.partition("run: ")[2])
    assert (status, command[0]) == (1, "srplr")
    facts = json.loads(cli(*command[1:], "--json")[1])
    assert facts["columns"] == {"user": "who is", "item": "what", "time": "date"}
    assert (facts["time_range"][0], facts["titled_items"]) == ("2024-02-01 00:00:00", 2)


def test_histories_sorted_by_item_id_are_named_and_shuffled():
    rng = np.random.default_rng(0)
    sets = [np.sort(rng.choice(200, 8, replace=False)).tolist() for _ in range(100)]
    events = pa.table({"user": range(100), "item": sets})
    facts = srplr.inspect(events)
    assert "sorted by item id" in facts["order_signal"]["verdict"]
    histories = [[int(item) for item in items] for items in events_of(read_log(events)).values()]
    assert sorted(map(sorted, histories)) == sorted(sets)
    assert np.mean(np.diff(histories) > 0) == pytest.approx(0.5, abs=0.06)
    assert events_of(read_log(events, Reading(time_column="none")))["0"] == [*map(str, sets[0])]
    episodes = [list(range(start, start + 8)) for start in range(100)]
    assert not read_log(pa.table({"user": range(100), "item": episodes})).schema.unordered


def save_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_date_and_time_columns_in_a_workbook_or_frame(tmp_path):
    header = ["User", "Item", "Date", "Time"]
    rows = [[u, i, t.date(), t.time()] for u, i, t in ROWS]
    frame = pd.DataFrame(rows, columns=header)
    stamped = frame.assign(Date=pd.to_datetime(frame["Date"]))
    spans = stamped.assign(Time=pd.to_timedelta(frame["Time"].astype(str)))
    workbook = save_workbook(tmp_path / "events.xlsx", [header, *rows])
    for source in (workbook, frame, stamped, spans, pl.DataFrame(rows, header, orient="row")):
        assert_whole(read_log(source))


def test_ids_that_a_workbook_or_a_float_rounded_are_refused(tmp_path):
    ids = [1234567890123456789, 1234567890123456790]
    numbers = save_workbook(tmp_path / "a.xlsx", [["user", "item"], *([n, "x"] for n in ids)])
    for source in (numbers, pd.DataFrame({"user": [*ids, None], "item": "x"})):
        with pytest.raises(DataError, match="rounded"):
            read_log(source)
    texts = save_workbook(tmp_path / "b.xlsx", [["user", "item"], *([f"{n}", "x"] for n in ids)])
    assert read_log(texts).users.ids == list(map(str, ids))


def test_frames_of_every_kind():
    mixed = pd.DataFrame({"user": pd.Series([7] * 2000 + ["007", None], dtype=object), "item": "x"})
    assert read_log(mixed).users.ids == ["007", "7"]
    frame = pd.DataFrame(ROWS, columns=["user", "item", "time"])
    table = pa.table(frame)
    categories = frame.astype({"user": "category"})
    others = pl.from_pandas(categories), frame.set_index("time"), table.to_pylist()
    for source in (table.to_reader(10), categories, *others):
        assert_whole(read_log(source))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", "café"), ("cp1251", "чай"), ("gb18030", "绿茶"), ("shift_jis", "お茶")],
)
def test_other_encodings_are_named_and_never_guessed(encoding, word, read):
    content = (PLAIN + f"u,{word},1710320400\n").encode(encoding)
    with pytest.raises(DataError, match=r"Line 50 .* --encoding"):
        read(content)
    assert events_of(read(content, encoding=encoding))["u"] == [word]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_needs_no_option(encoding, read):
    assert events_of(read("user,item\nu,Łódź\n".encode(encoding))) == {"u": ["Łódź"]}


def test_days_that_only_count_are_not_dates(read):
    log = read("user,item,day\na,x,700\na,y,3\n")
    assert (events_of(log), log.timed, log.dated) == ({"a": ["y", "x"]}, True, False)
    assert read("user,item,day\na,x,20240313\n").events.times[0] % DAY == 0
