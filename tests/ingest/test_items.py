"""The items table: kinds, later tables and the catalogue."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import srplr
from srplr.errors import DataError, SettingsError
from srplr.ingest.items import with_items
from srplr.ingest.reader import read_log
from srplr.settings import Reading
from srplr.storage import log_files

EVENTS = pa.table({"user": list("aabb"), "sku": ["s0", "s1", "s1", "s0"], "time": [1, 2, 1, 3]})
# For each column: its cells, its kind, whether it is learned from, and the first item's value.
COLUMNS = {
    "name": ("Red kettle {n}", "text", True, "Red kettle 0"),
    "description": ("It boils {n} cups", "text", True, "It boils 0 cups"),
    "brand": ("Maker {n}", "category", True, "Maker 0"),
    "room": ("Room {odd}", "category", True, "Room 0"),
    "supplier_id": ("1{odd}", "category", True, "10"),
    "category": ("Home > Kitchen", "categories", True, ["Home", "Kitchen"]),
    "tags": ("steel, red", "categories", True, ["steel", "red"]),
    "uses": ("['tea', 'soup, hot']", "categories", True, ["tea", "soup, hot"]),
    "price": ("$1,20{n}.50", "number", True, 1200.5),
    "weight": ("1.00{n},5", "number", True, 1000.5),
    "stock": ("{odd}", "number", True, 0.0),
    "in_stock": ("{odd}", "flag", True, False),
    "organic": ("Yes", "flag", True, True),
    "launched": ("2{n}/01/2024", "date", True, datetime(2024, 1, 20)),
    "created_at": ("170000000{n}", "date", True, datetime(2023, 11, 14, 22, 13, 20)),
    "look": ("[0.5, -1.25, {n}.0]", "vector", True, [0.5, -1.25, 0.0]),
    "ean": ("400638133393{n}", "category", False, "4006381333930"),
    "image": ("https://example.com/{n}.jpg", "text", False, "https://example.com/0.jpg"),
    "Unnamed: 0": ("{n}", "number", False, 0.0),
}
ITEMS = pd.DataFrame(
    {"id": f"s{n}"} | {name: cell.format(n=n, odd=n % 2) for name, (cell, *_) in COLUMNS.items()}
    for n in range(8)
)


def values(log, item):
    code = log.items.code(item)
    return {name: log.catalogue.value(name, code) for name in log.catalogue.attributes}


@pytest.fixture(scope="module")
def log():
    return read_log(EVENTS, items=ITEMS)


def test_every_column_is_kept_and_typed_and_saved(log, tmp_path):
    ITEMS.to_csv(tmp_path / "items.csv", index=False)
    for name, write in log_files.writers(log, {}).items():
        write(tmp_path / name)
    saved = log_files.read(
        {path.name: path for path in tmp_path.iterdir()}, log_files.history_arrays(log.events)
    )
    for read in (log, saved, read_log(EVENTS, items=tmp_path / "items.csv")):
        found = {
            n: (a.kind, a.learned, values(read, "s0")[n])
            for n, a in read.catalogue.attributes.items()
        }
        assert found == {name: entry[1:] for name, entry in COLUMNS.items()}
        assert (read.catalogue.title_column, read.catalogue.category_column) == ("name", "category")
    assert (saved.schema, saved.catalogue.listed.all()) == (log.schema, True)


def test_typed_and_nested_columns():
    row = {"sku": "s0", "new": True, "look": [0.5, 1.5, 2.5], "sizes": ["S"], "about": {"kg": 2}}
    assert values(read_log(EVENTS, items=[row]), "s0") == {
        "new": True, "look": [0.5, 1.5, 2.5], "sizes": ["S"], "about.kg": 2.0,
    }  # fmt: skip


def test_options_override_the_kinds_and_inspect_shows_them():
    options = {"attribute_kinds": ("stock=flag", "image=skip"), "learn_from": ("ean", "Price")}
    facts = srplr.inspect(EVENTS, ITEMS, title_column="description", **options)
    attributes = facts["attributes"]
    assert [name for name, how in attributes.items() if how["learned"]] == ["price", "ean"]
    assert (attributes["stock"]["kind"], attributes["description"]["role"]) == ("flag", "title")
    assert ("image" in attributes, facts["items"], facts["items_without_events"]) == (False, 2, 6)
    with pytest.raises(DataError, match="no column 'prize'"):
        srplr.inspect(EVENTS, ITEMS, learn_from=("prize",))
    with pytest.raises(SettingsError, match="NAME=KIND"):
        srplr.inspect(EVENTS, ITEMS, attribute_kinds=("price=money",))


def test_a_later_table_may_hold_some_columns_and_is_read_by_the_stored_kinds(log):
    rows = {
        "id": ["s0", "s1", "new"],
        "price": [1200.5, None, 3],
        "room": ["Room 0", "Room 1", "7"],
    }
    later = with_items(log, pa.table(rows))
    assert values(later, "s1") == values(log, "s1") | {"price": None}
    assert values(later, "new") == dict.fromkeys(COLUMNS) | {"price": 3.0, "room": "7"}
    added, changed = later.catalogue.changes_since(log.catalogue)
    assert [later.items.take(codes).ids for codes in (added, changed)] == [["new"], ["s1"]]
    assert later.items.ids[:8] == log.items.ids
    for row, message in (({"price": "soon"}, "is no number"), ({"look": [0.5] * 4}, "length")):
        with pytest.raises(DataError, match=message):
            with_items(log, [{"id": "s0"} | row])


def test_a_record_changes_only_the_keys_that_it_has(log):
    later = with_items(log, [{"item": "s0", "tags": ["red"]}, {"item": "s1", "brand": None}])
    assert values(later, "s0") == values(log, "s0") | {"tags": ["red"]}
    assert values(later, "s1") == values(log, "s1") | {"brand": None}
    assert {*later.items.take(later.catalogue.changes_since(log.catalogue)[1]).ids} == {"s0", "s1"}


def test_codes_tell_neither_the_order_of_rows_nor_which_items_have_events(log):
    others = pa.table({"user": ["a"], "sku": ["s5"]})
    assert read_log(others, items=ITEMS[::-1]).items.ids == log.items.ids


def test_listed_items_stay_without_events_unless_the_k_core_removed_them(log):
    assert log.select(np.array([True, False, False, False])).items.ids == log.items.ids
    events = pa.concat_tables([EVENTS, pa.table({"user": ["a"], "sku": ["s2"], "time": [9]})])
    core = read_log(events, Reading(k_core=2), ITEMS).prepared()
    assert {*log.items.ids} - {*core.items.ids} == {"s2"}


def test_the_table_outranks_the_logs_own_titles_and_the_shared_id_is_found():
    events = EVENTS.append_column("title", [["Old 0", "Old 1", "Old 1", "Old 0"]])
    events = events.append_column("item_id", [["v1", "v2", "v3", "v4"]])
    log = read_log(events, items=[{"sku": "s0", "name": "Kettle"}])
    assert [log.catalogue.title(code) for code in log.items.codes(["s0", "s1"])] == [
        "Kettle",
        "Old 1",
    ]
    assert log.catalogue.is_listed().sum() == 1


def test_a_table_as_people_keep_it(tmp_path):
    rows = ["sku,genre,price", "s0,Tea,3", "s1,tea.,about 4", "s2,Tea,5", "s3,Jam,6", "Total,,14"]
    (tmp_path / "items.csv").write_text("\n".join(rows))
    log = read_log(EVENTS, items=tmp_path / "items.csv")
    assert (len(log.items), values(log, "s1")) == (4, {"genre": ["Tea"], "price": None})
    assert "'about 4' in column 'price', data row 2" in log.summary.notes[1]
