"""The guide to the nightly job runs as written, on a small export of the same shape."""

import gzip
import re
import shlex
import subprocess
from pathlib import Path

from support import ring

from srplr import Recommender

GUIDE = Path(__file__).parents[2] / "docs" / "nightly.md"
HEADER = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"


def invoices(day):
    codes = ["POST", *range(22420, 22429)]
    return HEADER + "".join(
        f"{day}{user:03},{codes[item]},THING {item},1,2011-01-{day:02} 10:{user:02}:00,2.5,"
        f"{17850 + user}.0,France\n"
        for user, items in enumerate(ring(users=20, items=10, length=3, seed=day))
        for item in items
    )


def test_the_nightly_guide(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("online_retail.csv.gz").write_bytes(gzip.compress((invoices(1) + invoices(2)).encode()))
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    for line in "".join(blocks).replace("$ srplr", "srplr").splitlines():
        if line.startswith("srplr"):
            quicker = ["--model", "popular"] * line.startswith("srplr fit")
            assert cli(*shlex.split(line)[1:], *quicker)[0] == 0, line
        elif line.startswith(("printf", "mkdir", "cp")):
            subprocess.run(line, shell=True, check=True)
            if line.startswith("mkdir"):
                Path("exports/day3.csv").write_text(invoices(3))
    lists, model = Path("lists.csv").read_text(), Recommender.load("model")
    assert ("17869" in lists, "POST" in lists) == (True, False)
    assert (model.info()["events"], model.state.retired) == (19 * 9, ["POST"])
