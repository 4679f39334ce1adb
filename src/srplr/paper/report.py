"""The reproduction as a report: the claims first, then the runs behind them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from srplr.paper.claims import RULES, claims, summary
from srplr.paper.findings import PROTOCOL, TITLES, Findings
from srplr.paper.grid import DATASETS, PARTS
from srplr.tabular import Table

ABOUT = {
    "table2": "Each backbone with the logic is compared with the same backbone without it.",
    "controls": "These are not in the paper. The logic doubles the width of the score, so plain "
    "SASRec gets that width too. Dropout on the logic's input is ours: duorec-l has it by default, "
    "and sasrec-l does not. Early stopping is ours too: the paper runs all 50 epochs. "
    "DuoRec's own training is batches of 256 single targets at a rate of 0.001.",
    "authors": "Their code has a penalty on the norms of the weights, which the paper omits. "
    "All their settings together add their rate, batches of 3,072, all 50 epochs, selection on "
    "Hit@10 and no running average; and for the logic their clamp, initial weights, k, and equal "
    "weights in AND. Their AND also gives weight to padding, which ours does not have. "
    "For SASRec on Toys their script has a rate of 0.005 and k = 1, and their configuration 0.002 "
    "and 3. The latter is run with their padding, and with single targets as in RecBole.",
    "singly": "The plain backbone is compared with its usual self, and the one with logic with the "
    "plain one under the same setting.",
    "ablation": "The paper's figures are read off its chart, which shows Hit@10.",
    "lambda": "The paper prints no values for this chart.",
    "negatives": "The paper prints no values for this chart.",
    "robustness": "The paper does not say what masking does. Here a masked event is hidden from "
    "histories for one epoch, and stays a target.",
    "removal": "Here a masked event is gone from training for good, as history and as a target.",
}


def as_text(findings: Findings, parts: Collection[str], datasets: Collection[str]) -> str:
    if not findings:
        return summary(findings)
    blocks = [summary(findings)]
    blocks += ["\n  ".join([f"{c.verdict}: {c.text}", *c.evidence]) for c in claims(findings)]
    blocks.append(PROTOCOL)
    chosen = [(part, dataset) for part in parts for dataset in datasets]
    for part, dataset in chosen:
        if findings.done(part, dataset):
            table = findings.table(part, dataset)
            blocks.append(str(replace(table, title=f"{TITLES[part]}, on {table.title}")))
    if missing := [line for pair in chosen if (line := findings.not_run(*pair))]:
        blocks.append("\n  ".join(["Not run:", *missing]))
    return "\n\n".join(blocks)


def write_report(findings: Findings, path: Path) -> None:
    from srplr.evaluation.page import Section, learning_curves, write_page
    from srplr.paper.plots import plot_of

    sections = []
    if findings:
        rows = [
            [claim.text, claim.verdict, "\n".join(claim.evidence)] for claim in claims(findings)
        ]
        header = ["The paper's claim", "Verdict", "Evidence: the change in NDCG@10"]
        sections.append(Section("", tables=[Table("", header, rows, RULES)], prose=True))
        sections.append(Section("How to read the tables", [PROTOCOL]))
        for part in PARTS:
            if datasets := [dataset for dataset in DATASETS if findings.done(part, dataset)]:
                tables = [findings.table(part, dataset) for dataset in datasets]
                sections.append(
                    Section(TITLES[part], [ABOUT[part]], plot_of(findings, part), tables)
                )
        curves = {
            dataset.title(): {
                c.label: findings.runs[c.name] for c in findings.done("table2", dataset)
            }
            for dataset in DATASETS
        }
        missing = [line for p in PARTS for d in DATASETS if (line := findings.not_run(p, d))]
        sections += [learning_curves(curves), Section("What was not run", missing, folded=True)]
    facts = [one.facts for runs in findings.runs.values() for one in runs]
    write_page(path, "SR-PLR: which of the paper's claims hold", summary(findings), sections, facts)
