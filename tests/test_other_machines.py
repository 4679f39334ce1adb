"""Whole commands on machines unlike ours, through stand-ins for what differs there."""

import io
import sys

import pyarrow as pa
import pytest
from support import frame

from srplr import Recommender
from srplr.cli import main


def test_output_in_a_western_encoding_escapes_what_it_lacks(monkeypatch, tmp_path):
    titles = pa.table({"item": ["1"], "title": ["Café 東京"]})
    Recommender("popular").fit(frame([[0, 1], [2, 1]]), titles, out=tmp_path / "model")
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    for words in (["fit", "--help"], ["recommend", str(tmp_path / "model"), "0"]):
        with pytest.raises(SystemExit) as stop:
            main(words)
        assert not stop.value.code
    text = pipe.buffer.getvalue().decode("cp1252")
    assert r"\u03bb" in text and r"Café \u6771\u4eac" in text
