"""Commands that measure."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import srplr
from srplr.cli import display
from srplr.cli.options import AsJson, Cut, Events, Quiet, Split, split_commas, with_options
from srplr.errors import SettingsError
from srplr.settings import Reading, Settings

Seeds = Annotated[int, Option(min=1, help="Runs of each model, with consecutive seeds.")]


@with_options(Settings, Reading)
def evaluate(
    events: Events,
    split: Split = None,
    cut: Cut = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Measure a model on held-out events, beside popularity."""
    result = srplr.evaluate(events, split=split, cut=cut, progress=not quiet, **options)
    if as_json:
        display.print_json(result)
    else:
        print(display.evaluation_text(result))


@with_options(Settings, Reading, without=("model",))
def compare(
    events: Events,
    models: Annotated[list[str], Option(help="Such as sasrec,sasrec-l,sasrec:dim=128.")],
    seeds: Seeds = 1,
    split: Split = None,
    cut: Cut = None,
    report: Annotated[Path, Option(metavar="FILE", help="The HTML report.")] = Path(
        "comparison.html"
    ),
    per_user: Annotated[
        Path | None, Option(metavar="FILE", help="Save each case's results.")
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Compare models under one protocol, with paired intervals."""
    from srplr.paper.report import write_comparison
    from srplr.placements import bulk

    if per_user:
        bulk.is_parquet(per_user)  # refuses other names before hours are spent
    result = srplr.compare(
        events,
        split_commas(models),
        seeds=seeds,
        split=split,
        cut=cut,
        progress=not quiet,
        **options,
    )
    if as_json:
        display.print_json(result.to_dict())
    else:
        print(f"{result}\n\nThe report is {report}.")
    write_comparison(result, report)
    if per_user:
        bulk.write(result.per_user(), per_user)


def reproduce(
    parts: Annotated[
        list[str] | None,
        Argument(
            metavar="[PART]...", help="table2, ablation, lambda, negatives, robustness; or all."
        ),
    ] = None,
    datasets: Annotated[list[str] | None, Option(help="Some of toys,sports,yelp.")] = None,
    models: Annotated[list[str] | None, Option(help="Only these models.")] = None,
    values: Annotated[list[str] | None, Option(help="Only these values of λ, k, r or d.")] = None,
    seeds: Seeds = 1,
    epochs: Annotated[int | None, Option(min=1, help="Most epochs, for a quick trial.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="For the records and the report.")] = Path(
        "results"
    ),
    report_only: Annotated[bool, Option("--report-only", help="Run nothing.")] = False,
    quiet: Quiet = False,
) -> None:
    """Run the paper's experiments, resuming where they stopped."""
    from srplr.paper import reproduce as grids
    from srplr.paper.findings import PROTOCOL, Findings
    from srplr.paper.grid import DATASETS, PARTS
    from srplr.paper.report import write_reproduction
    from srplr.progress import Reporter

    chosen_parts, chosen_datasets = [p for p in parts or () if p != "all"], split_commas(datasets)
    try:
        numbers = [float(value) for value in split_commas(values)]
    except ValueError:
        raise SettingsError("--values takes numbers, such as 0,0.5,1.") from None
    planned = grids.plan(chosen_parts, chosen_datasets, split_commas(models), numbers)
    if not report_only:
        grids.reproduce(planned, out, seeds, epochs, Reporter(not quiet))
    findings = Findings(out)
    print(PROTOCOL)
    for part in chosen_parts or PARTS:
        for dataset in chosen_datasets or DATASETS:
            print(f"\n{findings.table(part, dataset)}")
    write_reproduction(findings, out / "report.html")
    print(f"\nThe report is {out / 'report.html'}.")
