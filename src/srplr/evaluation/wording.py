"""Words and tables that the reports share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from srplr.pipeline.statistics import Estimate
from srplr.tabular import Table


def listed(names: Iterable[str]) -> str:
    """'a, b and c'."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metric_label(name: str) -> str:
    return name.capitalize() if name.startswith(("hit", "recall")) else name.upper()


def against(name: str, theirs: float, gain: Estimate) -> str:
    """Such as '18% better than trending (NDCG@10 0.1300 against 0.1100)', by the interval."""
    side = ("not clearly different from", "better than", "worse than")[gain.sign]
    if gain.sign and 0.005 * theirs <= abs(gain.mean) <= theirs:
        side = f"{abs(gain.mean) / theirs:.0%} {side}"
    elif gain.sign and gain.mean > theirs > 0:
        side = f"{1 + gain.mean / theirs:,.1f} times as good as"
    return f"{side} {name} (NDCG@10 {abs(theirs + gain.mean):.4f} against {theirs:.4f})"


def view_title(view: str, served: Mapping[str, str]) -> str:
    """`served` gives the view in which each model serves its lists."""
    own = [name for name in served if served[name] == view]
    how = f"as served by {listed(own)}" if own else "not as served"
    how = "as served" if len(own) == len(served) else how
    return f"Seen items {view.removeprefix('seen_')} ({how})"


def filled(table: Table) -> Table:
    """Without the columns that are empty in every row."""
    kept = [place for place in range(len(table.header)) if any(row[place] for row in table.rows)]
    header, *rows = ([row[place] for place in kept] for row in (table.header, *table.rows))
    return replace(table, header=header, rows=rows)
