"""A file as people save it gives the same log as the clean one, or a message with the cause."""

import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import events_of

from srplr.errors import DataError
from srplr.ingest.reader import read_log
from srplr.settings import Reading

DAY = 86_400
ROWS = [
    ("ann", "café", 1_704_100_000 + 40 * DAY),
    ("bob", "tea", 1_704_100_000 + 3 * DAY),
    ("ann", "tea", 1_704_100_000 + 20 * DAY),
    ("bob", "crème", 1_704_100_000 + 33 * DAY),
    ("ann", "jam", 1_704_100_000 + 4 * DAY),
]
EXPECTED = {"ann": ["jam", "tea", "café"], "bob": ["tea", "crème"]}
HEADER = ("user_id", "item_id", "timestamp")


def text(separator=",", header=HEADER, time=str, end="\n"):
    lines = [header] * bool(header) + [(user, item, time(t)) for user, item, t in ROWS]
    return "".join(separator.join(line) + end for line in lines)


def dated(form, zone=UTC):
    return text(";", time=lambda t: datetime.fromtimestamp(t, zone).strftime(form))


def read(tmp_path, content, name="events.csv", **reading):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log(path, Reading(**reading))


def assert_clean(log):
    assert events_of(log) == EXPECTED
    assert sorted(log.events.times.tolist()) == sorted(row[2] * 10**9 for row in ROWS)


FORMS = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "space after comma": text(", "),
    "spaces, no header": text(" ", None),
    "double colons": text("::", None, lambda t: f"4::{t}"),
    "no header": text(header=None),
    "byte-order mark": text().encode("utf-8-sig"),
    "windows": text(end="\r\n"),
    "utf-16": text("\t", end="\r\n").encode("utf-16"),
    "old mac": text(end="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 2),
    "title": "Events of our shop, by item\n\n" + text(),
    "padded title": "Events,,\n,,\n" + text(),
    "separator hint": "sep=;\n" + text(";"),
    "empty rows": "\n" + text(end="\n,,\n\n"),
    "header again": text().replace("bob,c", ",".join(HEADER) + "\nbob,c"),
    "upper case": text(header=("USER ID", "Item-Id", "TimeStamp")),
    "recbole": text("\t", ("user_id:token", "item_id:token", "timestamp:float")),
    "quoted": '"' + text('","', end='"\n"')[:-1],
    "trailing separators": text(end=",\n"),
    "unusual time name": text(header=("customer", "sku", "viewed_at")),
    "milliseconds": text(time=lambda t: f"{t}000"),
    "nanoseconds": text(time=lambda t: f"{t}000000000"),
    "mixed units": text(time=lambda t: f"{t}{'000' * (t // DAY % 2)}"),
    "fractions": text(time=lambda t: f"{t}.000"),
    "decimal comma": text(";", time=lambda t: f"{t},0"),
    "thousands": text(";", time=lambda t: f"{t:,}"),
    "spreadsheet days": text(time=lambda t: f"{25_569 + t / DAY:.9f}"),
    "iso": dated("%Y-%m-%dT%H:%M:%SZ"),
    "iso with an offset": dated("%Y-%m-%d %H:%M:%S%z", timezone(timedelta(hours=-9.5))),
    "day first": dated("%d/%m/%Y %H:%M:%S"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "dots": dated("%d.%m.%Y %H:%M:%S"),
    "month names": dated("%a, %d %b %Y %H:%M:%S GMT"),
    "date and clock": dated("%Y-%m-%d;%H:%M:%S").replace("timestamp", "date;time"),
    "json lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, tmp_path):
    assert_clean(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize("form", ["clean", "json lines"])
def test_gzip(form, tmp_path):
    assert_clean(read(tmp_path, gzip.compress(FORMS[form].encode()), "events.gz"))


@pytest.mark.parametrize("kind", ["numbers", "naive", "zoned"])
def test_frames_and_parquet(kind, tmp_path):
    data = pd.DataFrame(ROWS, columns=HEADER)
    if kind != "numbers":
        data["timestamp"] = pd.to_datetime(data["timestamp"], unit="s")
    if kind == "zoned":
        data["timestamp"] = data["timestamp"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    pyarrow.parquet.write_table(pa.table(data), tmp_path / "events[1].parquet")
    for source in (data, pl.from_pandas(data), pa.table(data), tmp_path / "events[1].parquet"):
        assert_clean(read_log(source))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Export"], [], HEADER]:
        book.active.append(row)
    for user, item, time in ROWS:
        book.active.append([user, item, datetime.fromtimestamp(time, UTC).replace(tzinfo=None)])
    book.create_sheet("Empty")
    book.save(tmp_path / "events.xlsx")
    assert_clean(read_log(tmp_path / "events.xlsx"))


def test_a_folder_or_glob_of_overlapping_files(tmp_path):
    lines = text().splitlines(keepends=True)
    (tmp_path / "day1.csv").write_text("".join(lines[:4]), "utf-8")
    (tmp_path / "day2.csv").write_text("".join(lines[:1] + lines[3:]).replace(",", ";"), "utf-8")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, str(tmp_path / "day*.csv")):
        log = read_log(source)
        assert_clean(log)
        assert log.summary.left_out == {"already in an earlier file": 1}


def test_files_that_differ_in_writing_ids_as_floats_name_the_same_people(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,time\n7.0,x,1\n,x,1\n8.0,y,2\n")
    (tmp_path / "b.csv").write_text("user,item,time\n7,x,1\n7,y,3\n")
    log = read_log(tmp_path)
    assert events_of(log) == {"7": ["x", "y"], "8": ["y"]}
    assert log.users.code("8.0") == log.users.code("8") == 1


@pytest.mark.parametrize("content", ["1 5 6 7\n2 7 5\n", "1 5 6 7\n2 7 5 \n\n"])
def test_one_line_per_user(content, tmp_path):
    assert events_of(read(tmp_path, content)) == {"1": ["5", "6", "7"], "2": ["7", "5"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,date\na,x,01/02/2024\na,y,02/01/2024\n", "--date-order"),
        ("user,item,date\na,x,13/02/2024\na,y,02/13/2024\n", "mix day-first"),
        ("user,item,time\na,x,1\na,y,2\na,z,soon\n", "'soon' in column 'time', data row 3"),
        ("user,item,time\na,x,2024-02-30\n", "'2024-02-30'"),
        ("user,item,sent,paid\na,x,2024-01-01,2024-01-02\n", "sent or paid.*--time-column"),
        ("who,what\na,x\n", "who, what.*--item-column"),
        ("1,5,4\n1,6,3\n2,5,1\n", "column 3.*--time-column"),
        (
            "user,item\na,x\nb,nuts, salted\nc,y\n",
            "more cells than columns in data row 2 of .*events.csv",
        ),
        ('user,item\na,"x\nb,y\n', "line 2 is never closed"),
        ('user,item\na,"x\nb,y\nc,"z"\n', "line 2 is never closed"),
        ("user,item\n1.23E+15,x\n", "rounded as a number"),
        ('{"user": 1, "item": 2}\n\n{"user": 1, "it', "line 3 of .* as JSON"),
        ("[[1, 2], [1, 3]]", "no JSON object"),
        ("user,item\n", "no usable rows"),
        ("", "is empty"),
        (bytes(range(256)) * 9, "not text"),
    ],
)
def test_doubt_gets_a_message(content, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


def test_options_settle_doubt(tmp_path):
    content = "who,what,when\na,x,01/02/2024\na,y,02/01/2024\n"
    names = {"user_column": "WHO", "item_column": "what", "time_column": "when"}
    for order, items in (("day-first", ["y", "x"]), ("month-first", ["x", "y"])):
        assert events_of(read(tmp_path, content, date_order=order, **names)) == {"a": items}
