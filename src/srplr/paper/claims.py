"""What the paper claims, and whether the records bear it out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from srplr.evaluation.wording import counted, listed
from srplr.paper.findings import Contrast, Findings
from srplr.paper.grid import DATASETS, cells
from srplr.paper.published import published

HOLDS, IN_PART, FAILS = "Holds", "Holds in part", "Does not hold"
UNDECIDED, NOT_RUN = "Undecided", "Not run"
MARGIN = 0.05  # a figure this near another counts as matching it
RULES = (
    "A claim of a gain holds if the 95% interval of every comparison that was run shows one. "
    "It does not hold if none does, or if any shows a loss. Accuracy varies little if every "
    f"interval lies within {MARGIN:.0%} of the figure at the paper's own value."
)


@dataclass(frozen=True)
class Claim:
    text: str
    verdict: str
    evidence: list[str]  # changes in NDCG@10


def claims(findings: Findings) -> list[Claim]:
    no_loss = [c for c in findings.contrasts("lambda") if c.cell.value == 0]
    sweeps = findings.contrasts("lambda") + findings.contrasts("negatives")
    masked = findings.contrasts("robustness") + findings.contrasts("removal")
    authors = [  # a mix of their settings and ours says nothing of their claim
        c
        for c in findings.contrasts("authors")
        if c.cell.model != c.baseline.model
        and c.cell.tag in ("authors", "authors-padded", "authors-config")
    ]
    return [
        _gain(
            "The logic improves every backbone (Table 2).",
            findings.contrasts("table2") + authors,
            lambda c: c.baseline.model + (f" with {c.cell.variant}" if c.cell.variant else ""),
            ("Better with the logic", "No clear difference", "Worse with the logic"),
        ),
        _gain(
            "Attention, negation, the feature network and the logic loss are each needed "
            "(Figures 2 and 3).",
            findings.contrasts("ablation") + no_loss,
            lambda c: "no logic loss" if c in no_loss else c.cell.variant,
            ("Worse", "No clear difference", "Better"),
            sign=-1,
        ),
        _flat(
            "Accuracy varies little with λ and with the number of NOT operands (Figures 3 and 4).",
            sweeps,
        ),
        _gain(
            "With training events masked, SASRec is better with the logic than without (Table 3).",
            [c for c in masked if c.cell.changes],
            lambda c: (
                f"{'removing' if 'mask_mode' in c.cell.changes else 'hiding'} {c.cell.value:.0%}"
            ),
            ("Better with the logic", "No clear difference", "Worse with the logic"),
        ),
    ]


def summary(findings: Findings) -> str:
    """The whole reproduction in a sentence or two."""
    if not findings:
        return f"There are no records in {findings.folder}. `srplr reproduce` makes them."
    verdicts = [claim.verdict for claim in claims(findings)]
    forms = {
        HOLDS: ("holds", "hold"),
        IN_PART: ("holds in part", "hold in part"),
        FAILS: ("does not hold", "do not hold"),
        UNDECIDED: ("is undecided", "are undecided"),
        NOT_RUN: ("is not tested", "are not tested"),
    }
    counts = [f"{n} {words[n > 1]}" for v, words in forms.items() if (n := verdicts.count(v))]
    return f"Of the paper's {len(verdicts)} claims, {listed(counts)}. {_matches(findings)}"


def _matches(findings: Findings) -> str:
    every = [cell for dataset in DATASETS for cell in cells("table2", dataset)]
    shares = dict(_shares(findings, "table2"))
    text = f"Of the {len(every)} cells of its Table 2, we have run {len(shares) or 'none'}"
    if not shares:
        return f"{text}."
    short = {name: share for name, share in shares.items() if share < 1 - MARGIN}
    reached = len(shares) - len(short)
    text += f" and reach {1 - MARGIN:.0%} of its Hit@10 and NDCG@10 in {reached or 'none'}."
    if short:
        named = (f"{name} ({math.floor(100 * share)}%)" for name, share in short.items())
        text += f" Short of that: {listed(named)}."
    theirs = {name for name, s in _shares(findings, "authors", "singly") if s >= 1 - MARGIN}
    if mended := [name for name in short if name in theirs]:
        text += f" Settings from the authors' code reach it for {listed(mended)}."
    return text


def _shares(findings: Findings, *parts: str) -> Iterator[tuple[str, float]]:
    """Of the paper's Hit@10 or its NDCG@10, whichever share is less, for each cell with both."""
    for dataset, part in product(DATASETS, parts):
        for cell in findings.done(part, dataset):
            shares = [
                (findings.mean(cell, metric) or 0) / theirs
                for metric in ("hit@10", "ndcg@10")
                if (theirs := published(cell, metric))
            ]
            if shares:
                yield f"{cell.model} on {dataset.title()}", min(shares)


def _gain(
    text: str,
    contrasts: Sequence[Contrast],
    name: Callable[[Contrast], str],
    headings: tuple[str, str, str],
    sign: int = 1,
) -> Claim:
    """A claim that every difference has this sign. `headings`: for it, neither, against it."""
    sides = [sign * c.difference.sign for c in contrasts]
    evidence = []
    for side, heading in zip((1, 0, -1), headings, strict=True):
        found = [
            f"{name(c)} on {c.cell.dataset.title()} ({c.relative.mean:+.1%})"
            for c, own in zip(contrasts, sides, strict=True)
            if own == side
        ]
        if found:
            evidence.append(f"{heading}: {'; '.join(found)}.")
    if not contrasts:
        return Claim(text, NOT_RUN, [])
    verdict = HOLDS if min(sides) == 1 else FAILS if -1 in sides or 1 not in sides else IN_PART
    return Claim(text, verdict, evidence)


def _flat(text: str, contrasts: Sequence[Contrast]) -> Claim:
    if not contrasts:
        return Claim(text, NOT_RUN, [])
    changes = [c.relative for c in contrasts]
    low, high = min(c.low for c in changes), max(c.high for c in changes)
    clearly_apart = any(c.low > MARGIN or c.high < -MARGIN for c in changes)
    verdict = HOLDS if max(-low, high) <= MARGIN else FAILS if clearly_apart else UNDECIDED
    datasets = listed(dict.fromkeys(c.cell.dataset.title() for c in contrasts))
    evidence = (
        f"Over {counted(len(contrasts), 'other value')} on {datasets}, every interval lies "
        f"between {low:+.1%} and {high:+.1%}."
    )
    return Claim(text, verdict, [evidence])
