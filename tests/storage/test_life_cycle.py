"""A folder's whole life, in any order, against a plain account of what it should hold."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from srplr import Recommender
from srplr.data.events import SECOND
from srplr.errors import DataError, StorageError

START = 1_700_000_000
USERS, ITEMS = ["0", "007", "7", "café"], ["i1", "i16", "i161", "Łódź"]
ANCHOR = ("anchor", "i1", START, "view")  # never deleted, so that the model is never empty
HEADER = "user_id,timestamp,event,item_id\n"
users, items = st.sampled_from(USERS), st.sampled_from(ITEMS)
BAD_FILES = [
    b"customer,session_id,timestamp,event,item_id\n7,s,1700000001,view,i1\n",
    HEADER.encode() + b"7,1700000001,view,i1\n7,soon,view,i1\n",
    HEADER.encode() + b"caf\xe9,1700000001,view,i1\n",
    HEADER.encode() + b"7,3,view,i1\n",
    b"user_id,event,item_id\n7,view,i1\n",
    b"\x1f\x8b\x08 cut",
]


def as_text(events):
    return HEADER + "".join(f"{user},{time},{kind},{item}\n" for user, item, time, kind in events)


class Folder(RuleBasedStateMachine):
    @initialize()
    def first_fit(self):
        self.root = Path(tempfile.mkdtemp())
        self.model, self.exports = self.root / "model", self.root / "exports"
        self.exports.mkdir()
        self.names = (self.exports / f"day{n}.csv" for n in itertools.count())
        self.now = START
        self.happened = [ANCHOR, *((user, item, START, "view") for user in USERS for item in ITEMS)]
        self.exported, self.deleted, self.retired = Counter(self.happened), {}, set()
        next(self.names).write_text(as_text(self.happened), "utf-8")
        self.refit()

    def teardown(self):
        shutil.rmtree(getattr(self, "root", ""), ignore_errors=True)

    def alive(self, events):
        return Counter({e: n for e, n in events.items() if e[2] > self.deleted.get(e[0], 0)})

    def update(self):
        Recommender.load(self.model).update(self.exports, out=self.model)

    @rule(
        new=st.lists(st.tuples(users, items, st.integers(0, 1), st.sampled_from(["view", "buy"]))),
        overlap=st.integers(0, 8),
        flaw=st.sampled_from(["", "wild", "cut"]),
        read=st.booleans(),
    )
    def export(self, new, overlap, flaw, read):
        """An export begins some events before the last one ended. It may wait to be read."""
        start = max(len(self.happened) - overlap, 0)
        for user, item, gap, kind in new:
            self.now += gap
            self.happened.append((user, item, self.now, kind))
        events, path = self.happened[start:], next(self.names)
        text = as_text(events) + "7,9999999999,view,i1\n7,4102444800,buy,i1\n" * (flaw == "wild")
        if flaw == "cut" and events and events[-1][1] == "i161":
            path.write_text(text[:-2], "utf-8")
            self.update()
        path.write_text(text, "utf-8")
        self.exported |= Counter(events)
        if read or flaw == "cut":
            self.take_in()

    @rule()
    def take_in(self):
        self.update()
        self.expected |= self.alive(self.exported)

    @rule(content=st.sampled_from(BAD_FILES))
    def bad_file(self, content):
        (path := next(self.names)).write_bytes(content)
        with pytest.raises(DataError, match=path.name):
            self.update()
        path.unlink()

    @rule(user=users)
    def forget(self, user):
        model = Recommender.load(self.model)
        model.forget(user, at=self.now * SECOND)
        model.save(self.model)
        self.deleted[user] = self.now
        self.expected = self.alive(self.expected)
        assert not [path for path in self.model.glob(".*") if path.name != ".srplr-lock"]
        assert len([*self.model.glob("histories-*")]) == 1

    @rule(item=items, back=st.booleans())
    def retire(self, item, back):
        change = {"restore" if back else "retire": [item]}
        ignored = Recommender.load(self.model).update(**change, out=self.model)["ignored"]
        self.retired = self.retired - {item} if back else self.retired | {item} - {*ignored}

    @rule()
    def refit(self):
        Recommender("popular").fit(self.exports, out=self.model)
        self.expected = self.alive(self.exported)

    @rule()
    def stale_writer(self):
        stale = Recommender.load(self.model)
        self.take_in()
        with pytest.raises(StorageError):
            stale.save(self.model)

    @precondition(lambda _: hasattr(os, "fork"))
    @rule(step=st.integers(0, 7))
    def killed_update(self, step):
        """A process that dies before it has switched the manifest, with no chance to tidy up."""
        steps, replace = itertools.count(), os.replace

        def dying(*paths):
            return os._exit(9) if next(steps) == step else replace(*paths)

        if not (child := os.fork()):
            with contextlib.suppress(BaseException), mock.patch("os.replace", dying):
                self.update()
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9

    @invariant()
    def holds_what_it_should(self):
        log = Recommender.load(self.model).state.log
        events = log.events
        columns = events.owners, events.items, events.times.tolist(), events.types
        found = [
            (log.users.ids[user], log.items.ids[item], time // SECOND, log.type_names[kind])
            for user, item, time, kind in zip(*columns, strict=True)
        ]
        assert Counter(found) == self.expected
        assert {*log.users.ids} == {event[0] for event in self.expected}
        assert all(a[2] <= b[2] for a, b in itertools.pairwise(found) if a[0] == b[0])
        assert log.catalogue.retired == self.retired


TestFolder = Folder.TestCase
TestFolder.settings = settings(max_examples=20, stateful_step_count=16)
