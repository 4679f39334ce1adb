import pickle
from unittest.mock import patch

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from srplr.data import stored_ids
from srplr.data.stored_ids import StoredIds
from srplr.data.vocabulary import Vocabulary

names = st.text("ab9é～😀", min_size=1, max_size=3)


@given(st.lists(names, min_size=1, max_size=40, unique=True), st.lists(names), st.data())
def test_stored_ids_behave_as_a_list_does(ids, others, data):
    cut = data.draw(st.integers(0, len(ids)))
    ids = sorted(ids[:cut]) + ids[cut:]
    hidden, others = data.draw(st.integers(0, len(ids) - 1)), list(dict.fromkeys(others))
    found = []
    with patch.multiple(stored_ids, FENCE=4, BLOCK=7):
        for own in (ids.copy(), StoredIds(pa.array(["cut off", *ids], pa.large_string())[1:])):
            first = Vocabulary(own)
            second, codes = first.joined(others)
            second.hide(hidden)
            added = [second.add(name) for name in (ids[hidden], "new", "new")]
            found.append(
                [
                    [*codes, *added],
                    *([v.code(name) for name in [*ids, *others, "~"]] for v in (first, second)),
                    *(list(v.ids) for v in (first, second, pickle.loads(pickle.dumps(second)))),
                    [second.ids[-1], second.ids[::-2], second.as_array().to_pylist()],
                ]
            )
    assert found[0] == found[1]
