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
    """Such as '18% better than trending (NDCG@10 0.1300 against 0.1100; 95%: +12% to +24%)'."""
    figures = f"NDCG@10 {theirs + gain.mean:.4f} against {theirs:.4f}"
    side = ("not clearly different from", "better than", "worse than")[gain.sign]
    if theirs <= 0:
        return f"{side} {name} ({figures})"
    mean, low, high = (value / theirs for value in gain)
    size = f"{abs(mean):.0%} " if gain.sign and abs(mean) >= 0.005 else ""
    return f"{size}{side} {name} ({figures}; 95% interval {low:+.0%} to {high:+.0%})"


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
