"""Later exports are read as the first was, and nothing in them is lost or counted twice."""

import bz2
import time
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import events_of, ring

from srplr import Recommender
from srplr.data.duplicates import repeats_earlier_file
from srplr.data.events import SECOND
from srplr.data.log import has_repeats
from srplr.errors import DataError
from srplr.ingest.merging import by_user_and_time
from srplr.ingest.reader import read_log
from srplr.ingest.updating import take_in
from srplr.settings import Reading

T = 1_700_000_000
HEADER = "user_id,sku,timestamp\n"
FIRST = HEADER + f"a,x,{T}\na,y,{T + 1}\nb,x,{T + 2}\n"


@pytest.fixture
def write(tmp_path):
    def run(content, name="export.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


def table(rows, names=("user", "item", "time")):
    return pa.table(dict(zip(names, zip(*rows, strict=True), strict=False)))


def untimed(histories):
    return table([(user, item) for user, items in histories.items() for item in items])


@pytest.mark.parametrize("wild", [9_999_999_999, 4_102_444_800, 0, -1, 10**19])
def test_a_wild_time_is_left_out_and_changes_no_other(wild, write, tmp_path):
    first = read_log(write(FIRST, "day1.csv"))
    write(HEADER + f"b,y,{T + 3}\na,z,{wild}\nb,z,{T + 4}\n", "day2.csv")
    updated, _, summary = take_in(first, tmp_path)
    refitted = read_log(tmp_path)
    for log, left_out in ((updated, summary.left_out), (refitted, refitted.summary.left_out)):
        assert events_of(log) == {"a": ["x", "y"], "b": ["x", "y", "z"]}
        assert (log.events.times // SECOND - T).tolist() == [0, 1, 2, 3, 4]
        assert left_out["wild time"] == 1


def test_a_lone_wild_date_is_left_out_but_the_present_and_a_simulated_future_are_not():
    log = read_log(table([("a", "x", "2011-01-01"), ("a", "y", "2011-01-02")]))
    for date, new in (("2100-01-01", 0), ("9999-12-31", 0), ("1900-01-01", 0), (time.time(), 1)):
        assert take_in(log, table([("a", "z", date)]))[1].sum() == new
    future = read_log(table([("a", "x", f"2090-{month:02}-01") for month in range(1, 13)]))
    assert (len(future.events), take_in(future, table([("a", "y", "2091-02-01")]))[1].sum()) == (
        12,
        1,
    )


def test_a_new_column_changes_nothing_and_a_renamed_one_is_refused(write):
    log = read_log(write(FIRST))
    log = take_in(log, write(f"product_id,{HEADER}p1,a,x,{T + 5}\n"))[0]
    assert events_of(log)["a"] == ["x", "y", "x"]
    renamed = write(f"member,session_id,sku,timestamp\nb,s1,y,{T + 6}\n", "renamed.csv")
    with pytest.raises(DataError, match=r"renamed.csv has no column 'user_id'.*--user-column"):
        take_in(log, renamed)
    with pytest.raises(DataError, match="no column 'membr'"):
        take_in(log, write(FIRST), user_column="membr")
    log = take_in(log, renamed, user_column="member")[0]
    log, is_new, _ = take_in(log, renamed.parent)  # both names are now known
    assert (events_of(log)["b"], is_new.sum()) == (["x", "y"], 0)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (FIRST, HEADER + "a,x,17\n", "holds numbers .* earlier files had dates"),
        (FIRST, f"a,x,{T}\n", "no column 'sku'"),
        (f"a,x,{T}\nb,x,{T}\n", f"9,a,x,{T}\n", "4 unnamed columns"),
        ("user,item\na,x\n", f"user,item,time\na,x,{T}\n", "has times"),
        ("user,item,date\na,x,25/01/2024\n", "user,item,date\na,x,01/26/2024\n", "day-first"),
        ("user,item,click\na,x,1\n", "user,item,hit\na,x,0\n", "no column 'click'"),
        ("user,item\na,café\n", "user,item\na,café\nb,".encode() + b"\xff\n", "Line 3"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(first, later, message, write):
    log = read_log(write(first))
    with pytest.raises(DataError, match=message) as refusal:
        take_in(log, write(later, "later.csv"))
    assert "later.csv" in str(refusal.value)


def test_an_encoding_is_remembered_and_a_change_to_utf_8_is_noticed(write):
    log = read_log(write("user,item\na,café\n".encode("cp1252")), Reading(encoding="cp1252"))
    log = take_in(log, write("user,item\nb,café\n".encode("cp1252")))[0]
    with pytest.raises(DataError, match="looks like UTF-8"):
        take_in(log, write("user,item\nc,café\n"), date_order="day-first")
    assert take_in(log, write("user,item\nc,café\n"), encoding="utf-8")[0].items.ids == ["café"]


def test_a_later_file_in_a_folder_settles_the_order_of_dates(write, tmp_path):
    write("user,item,date\na,x,02/01/2024\n", "day1.csv")
    write("user,item,date\na,y,13/01/2024\n", "day2.csv")
    assert events_of(read_log(tmp_path)) == {"a": ["x", "y"]}


def test_a_real_user_0_survives_a_busy_day_and_a_new_guest_is_nobody():
    log = read_log(table([("0", "x", T), ("1", "x", T)]))
    day = [(user, f"i{n}", T + n) for user in ("0", "guest") for n in range(1, 41)]
    log, _, summary = take_in(log, table([*day, ("1", "y", T + 1)]))
    assert summary.left_out == {"placeholder user 'guest'": 40}
    log = take_in(log, table([("0", "y", T + 99), ("guest", "y", T + 99)]))[0]
    assert {user: len(items) for user, items in events_of(log).items()} == {"0": 42, "1": 2}


@pytest.mark.parametrize("dislike", [True, False])
def test_a_return_on_the_day_of_its_purchase_is_no_duplicate(dislike, write, tmp_path):
    header, reading = "user,item,date,quantity\n", Reading(dislike_returns=dislike)
    first = read_log(write(header + "a,x,2024-03-13,1\n", "day1.csv"), reading)
    write(header + "a,x,2024-03-13,-1\n", "day2.csv")
    for log in (take_in(first, tmp_path)[0], read_log(tmp_path, reading)):
        assert [log.type_names[code] for code in log.events.types] == ["purchase", "return"]
        assert log.events.liked.tolist() == [True, not dislike]


def test_types_keep_their_codes_and_a_type_column_may_come_later():
    names = ("user", "item", "time", "type")
    log = read_log(table([("a", "x", T)]))
    log = take_in(log, table([("a", "x", T, "View"), ("a", "y", T + 1, "View")], names))[0]
    log = take_in(log, table([("a", "y", T + 1, "buy"), ("a", "y", T + 1, "view")], names))[0]
    assert (log.type_names, log.events.types.tolist()) == (("", "view", "buy"), [0, 1, 2])


def test_untimed_exports_that_overlap_count_nothing_twice():
    walks = {f"u{user}": list(map(str, items)) for user, items in enumerate(ring(users=12))}
    log = read_log(untimed({user: items[:4] for user, items in walks.items()}))
    others = {user: items[:4] for user, items in walks.items() if user != "u3"}
    assert take_in(log, untimed(others))[1].sum() == 0
    for part in (slice(0, 5), slice(3, 6), slice(1, 4)):  # all so far, then windows
        log = take_in(log, untimed({user: items[part] for user, items in walks.items()}))[0]
    assert events_of(log) == walks
    again = {"u1": walks["u1"][:1], "u2": ["new"], "u3": walks["u3"][2:3]}  # real repeats
    assert take_in(log, untimed(again))[1].sum() == 3


def test_an_untimed_frame_is_observed_once():
    model = Recommender("popular").fit(untimed({"a": "xy"}))
    later = untimed({"a": "z", "b": "xz"})
    counts = [step(later)["new_events"] for step in (model.observe, model.observe, model.update)]
    assert (counts, events_of(model.state.log)) == ([3, 0, 0], {"a": list("xyz"), "b": list("xz")})


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("user,time,item", "{user},{time},{item}"),
        ("item,time,user", "{item},{time},{user}"),
        ("user,item,time", "{user},{item},2024-03-{day}"),
        ("user,item,time,type", "{user},{item},{time},view"),
    ],
)
def test_a_cut_off_row_leaves_no_false_event(header, row, write):
    events = [
        ("u100", "i100", 10),
        ("u100", "i200", 11),
        ("u200", "i100", 12),
        ("u161", "i161", 13),
    ]
    rows = [row.format(user=user, item=item, time=T + day, day=day) for user, item, day in events]
    whole = "\n".join([header, *rows])
    expected = events_of(read_log(write(whole + "\n")))
    assert events_of(read_log(write(whole))) == expected
    first = read_log(write("\n".join([header, *rows[:2], ""])))
    for cut in range(1, len(rows[-1])):
        log = take_in(first, write(whole[:-cut]))[0]
        assert len(log.events) == 3
        for before in (log, read_log(write(whole[:-cut]))):
            later = events_of(take_in(before, write(whole + "\n"))[0])
            assert {user: items for user, items in later.items() if items} == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("b,2024-03-13,i161\n", ["i16", "i161"]),  # another file, in which the day goes on
        ("a,2024-03-12,i7\nb,2024-03-13,i161\n", ["i161"]),  # the same file, whole
    ],
)
def test_only_its_own_file_replaces_a_last_row(later, expected, write):
    log = read_log(write("user,time,item\na,2024-03-12,i7\nb,2024-03-13,i16"))
    assert events_of(take_in(log, write("user,time,item\n" + later))[0])["b"] == expected


def test_a_last_id_is_doubted_only_if_it_begins_another(write):
    log = read_log(write("user,item\na,i161\na,i7\n"))
    assert take_in(log, write("user,item\nb,i16\nb,i161\nb,i7\nc,i8"))[1].sum() == 4
    assert take_in(log, write("user,item\nb,i7\nc,i16"))[1].sum() == 1


def test_every_file_of_a_folder_is_read_or_named(write, tmp_path):
    write("", ".gitkeep")
    log = read_log(table([("a", "x", T)], ("user_id", "sku", "timestamp")))
    assert take_in(log, tmp_path)[1].sum() == 0
    texts = [f"{HEADER}a,{n},{T + n}\n" for n in range(1, 6)]
    for name, text in zip(("1.log", "2.csv.1", "3"), texts, strict=False):
        write(text, name)
    write(bz2.compress(texts[3].encode()), "4.bz2")
    with zipfile.ZipFile(tmp_path / "5.zip", "w") as archive:
        archive.writestr("5.csv", texts[4])
    write("Our exports", "README.md")
    write("", "6.csv")
    log, _, summary = take_in(log, tmp_path)
    assert events_of(log) == {"a": list("x12345")}
    assert ["6.csv" in summary.notes[0], "README.md" in summary.notes[1]] == [True, True]


def test_a_bot_is_cut_short_and_decides_nothing():
    walks = enumerate(ring(users=50))
    people = [
        (f"u{u}", f"i{item}", T + 61 * n + u) for u, items in walks for n, item in enumerate(items)
    ]
    guests = [("NA", "i1", T + n) for n in range(100)]
    bot = [("bot", f"i{n % 30}", T + 61 * (n // 100)) for n in range(20_000)]
    log = read_log(table(people + guests + bot)).prepared()
    assert (len(log.events), log.events.baskets, has_repeats(log.events)) == (1300, False, False)
    assert [*log.summary.left_out.values()] == [100, 19_000]
    assert take_in(log, table(bot))[1].sum() == 0
    assert take_in(read_log(table(people)), table(bot))[1].sum() == 1000
    assert len(read_log(table(people + bot), Reading(max_user_events=0)).events) == 20_300
    assert len(read_log(table(bot)).events) == 20_000  # one person's log


def test_old_events_keep_their_columns():
    log = read_log(table([("b", "x", T + 1), ("b", "y", T + 1)]))
    log = replace(log, events=replace(log.events, pending=np.array([False, True])))
    log, is_new, _ = take_in(log, table([("a", "z", T), ("b", "y", T + 1), ("b", "z", T)]))
    assert events_of(log) == {"b": list("zxy"), "a": ["z"]}
    assert (is_new.tolist(), log.events.pending.tolist()) == ([1, 0, 0, 1], [0, 0, 1, 0])


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3, st.integers(0, 2)), min_size=1, max_size=40))
def test_overlapping_files_keep_the_most_copies_that_any_one_has(rows):
    *identity, numbers = np.array(rows).T
    repeated = repeats_earlier_file(identity, numbers)
    files = [Counter(row[:3] for row in rows if row[3] == number) for number in range(3)]
    kept = Counter(row[:3] for row, gone in zip(rows, repeated, strict=True) if not gone)
    assert kept == files[0] | files[1] | files[2]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2)), min_size=1))
def test_the_order_of_events_is_a_stable_sort(rows):
    order = by_user_and_time(*np.array(rows).T)
    assert order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
