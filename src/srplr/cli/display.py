"""Results as text for a person."""

import json
from typing import TYPE_CHECKING, Any

from srplr.tabular import Table, interval, printable

if TYPE_CHECKING:
    from srplr.placements.request import Audience, Found, Recommendations


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def list_text(answer: Recommendations) -> str:
    columns = {
        "rank": [str(entry.rank) for entry in answer],
        "item": answer.ids,
        "score": [f"{entry.score:.3f}" for entry in answer],
        "title": [entry.title or "" for entry in answer],
        "categories": [", ".join(entry.categories or ()) for entry in answer],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    lines = ["No item is left to recommend."]
    if answer.items:
        header, *rows = str(
            Table("", list(columns), list(map(list, zip(*columns.values(), strict=True))))
        ).split("\n")
        lines = [header]
        for entry, row in zip(answer, rows, strict=True):
            lines += [row, *(f"        {printable(reason.text)}" for reason in entry.reasons or ())]
    if answer.confidence is not None and answer.items:
        lines.append(f"Chance that the next item is in this list: {answer.confidence:.0%}")
    if answer.fallback:
        lines.append(f"This list is a fallback by {answer.fallback}.")
    return "\n".join(lines + understood_lines(answer.understood) + ignored_lines(answer.ignored))


def audience_text(audience: Audience) -> str:
    rows = [[str(member.rank), member.user, f"{member.score:.3f}"] for member in audience]
    return str(Table("", ["rank", "user", "score"], rows)) if rows else "No user is left."


def found_text(found: Found) -> str:
    rows = [[hit["item"], hit["title"] or "", ", ".join(hit["categories"])] for hit in found]
    note = f"{len(rows):,} of {found.total:,} matches."
    return str(Table("", ["item", "title", "categories"], rows, note)) if rows else note


def understood_lines(understood: dict[str, str]) -> list[str]:
    return [printable(f"Took '{name}' for {meant}.") for name, meant in understood.items()]


def ignored_lines(names: list[str]) -> list[str]:
    more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return (
        [printable(f"Ignored, as unknown or ambiguous: {', '.join(names[:20])}{more}")]
        if names
        else []
    )


def check_text(check: dict[str, Any] | None) -> str:
    if check is None:
        return "There were too few events to hold out for a comparison with simple counting."
    rival = check.get("best_simple") or check | {"name": "popularity", "ndcg@10": check["popular"]}
    _, low, high = rival["difference"]
    verdict = (
        "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    )
    return (
        f"On {check['cases']:,} held-out cases it was {verdict} the best simple recommender "
        f"({rival['name']}): NDCG@10 {check['ndcg@10']:.4f} against {rival['ndcg@10']:.4f}, "
        f"a difference of {interval(*rival['difference'], signed=True)}. "
        f"All-time popularity has {check['popular']:.4f}."
    )


def inspection_text(facts: dict[str, Any]) -> str:
    from srplr.ingest.inspection import short_form

    lengths, signal = facts["history_lengths"], facts["order_signal"]
    evidence = (
        f" (known transitions are {signal['lift']:.2f} times as common as when shuffled)"
        if signal["lift"]
        else ""
    )
    lines = [
        *short_form(facts).split("\n"),
        "History lengths: " + ", ".join(f"{name} {value:,}" for name, value in lengths.items()),
        f"Repeats: {facts['repeat_share']:.1%} of events, so seen items "
        + ("may be recommended again" if facts["repeats"] else "will not be recommended"),
        f"Tied times: {facts['tied_share']:.1%} of events"
        + (
            "; the file's order holds among them"
            * (facts["tied_share"] > 0 and not facts["baskets"])
        ),
        f"Order: {signal['verdict']}{evidence}",
        f"Titles: {facts['titled_items']:,} of {facts['items']:,} items",
    ]
    return "\n".join(map(printable, lines))
