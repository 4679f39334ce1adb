"""Commands that measure."""

import importlib.util
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import srplr
from srplr.cli import display
from srplr.cli.options import AsJson, Cut, Events, Items, Quiet, Split, split_commas, with_options
from srplr.errors import SettingsError
from srplr.settings import PARTS, Reading

Test = Annotated[
    str | None, Option(metavar="FILE", help="Your own test events. All EVENTS are then trained on.")
]
Seeds = Annotated[int, Option(min=1, help="Runs of each model, with consecutive seeds.")]


@with_options(*PARTS, Reading)
def evaluate(
    events: Events,
    items: Items = None,
    split: Split = None,
    cut: Cut = None,
    test: Test = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Measure a model on held-out events, beside the best simple recommender."""
    from srplr.evaluation.evaluate import as_text

    result = srplr.evaluate(
        events, items=items, split=split, cut=cut, test=test, progress=not quiet, **options
    )
    if as_json:
        display.print_json(result)
    else:
        print(as_text(result))


@with_options(*PARTS, Reading, without=("model",))
def compare(
    events: Events,
    models: Annotated[list[str], Option(help="Such as sasrec,sasrec-l,sasrec:dim=128.")],
    items: Items = None,
    seeds: Seeds = 1,
    split: Split = None,
    cut: Cut = None,
    test: Test = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The HTML report (default comparison.html).")
    ] = None,
    per_user: Annotated[
        Path | None, Option(metavar="FILE", help="Save each case's results.")
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Compare models under one protocol, with paired intervals."""
    from srplr.placements import list_files

    report = _report_path(report, "comparison.html")
    if per_user:
        list_files.is_parquet(per_user)
    _require_writable([report, per_user], inputs=[events, items, test])
    result = srplr.compare(
        events,
        split_commas(models),
        items=items,
        seeds=seeds,
        split=split,
        cut=cut,
        test=test,
        progress=not quiet,
        **options,
    )
    if as_json:
        display.print_json(result.to_dict())
    else:
        print(result)
    if per_user:
        list_files.write(result.per_user(), per_user)
    if report:
        from srplr.evaluation.compare_report import write_report

        write_report(result, report)
    _announce(report, as_json)


@with_options(*PARTS, Reading)
def backtest(
    events: Events,
    items: Items = None,
    lists: Annotated[
        str | None, Option(metavar="FILE", help="The lists in use today: user, rank, item.")
    ] = None,
    cut: Annotated[str, Option(help="Where the replay starts: a date, or a fraction.")] = "0.9",
    until: Annotated[str | None, Option(help="Where it ends, if not with the log.")] = None,
    periods: Annotated[int, Option(min=1, help="Periods, each followed by an update.")] = 10,
    live: Annotated[bool, Option("--live", help="Also observe events within a period.")] = False,
    cases: Annotated[int, Option(min=1, help="Most cases to score.")] = 10_000,
    signals: Annotated[
        bool | None,
        Option(help="Fit again without each signal, to see what it adds. Default: on a small log."),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="The HTML report (default backtest.html).")
    ] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Replay the end of a log in time, beside simple recommenders and your present lists."""
    report = _report_path(report, "backtest.html")
    _require_writable([report], inputs=[events, items, lists])
    result = srplr.backtest(
        events,
        items=items,
        lists=lists,
        cut=cut,
        until=until,
        periods=periods,
        live=live,
        cases=cases,
        signals=signals,
        progress=not quiet,
        **options,
    )
    if as_json:
        display.print_json(result.to_dict())
    else:
        print(result)
    if report:
        from srplr.evaluation.backtest.report import write_report

        write_report(result, report)
    _announce(report, as_json)


def reproduce(
    parts: Annotated[
        list[str] | None,
        Argument(
            metavar="[PART]...",
            help="table2, controls, authors, singly, ablation, lambda, negatives, "
            "robustness, removal; or all.",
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
    from srplr.paper.findings import Findings
    from srplr.paper.grid import DATASETS, PARTS
    from srplr.paper.report import as_text, write_report
    from srplr.progress import Reporter

    chosen_parts, chosen_datasets = [p for p in parts or () if p != "all"], split_commas(datasets)
    try:
        numbers = [float(value) for value in split_commas(values)]
    except ValueError:
        raise SettingsError("--values takes numbers, such as 0,0.5,1.") from None
    planned = grids.plan(chosen_parts, chosen_datasets, split_commas(models), numbers)
    report = _report_path(None, out / "report.html")
    _require_writable([report])
    if not report_only:
        grids.reproduce(planned, out, seeds, epochs, Reporter(not quiet))
    findings = Findings(out)
    if report:
        write_report(findings, report)
    print(as_text(findings, chosen_parts or PARTS, chosen_datasets or DATASETS))
    _announce(report)


def _report_path(named: Path | None, usual: Path | str) -> Path | None:
    """Without the extra that draws plots there is no report, which is an error if one is named."""
    if named:
        importlib.import_module("matplotlib")
    return named or (Path(usual) if importlib.util.find_spec("matplotlib") else None)


def _announce(report: Path | None, as_json: bool = False) -> None:
    lacking = "For a report with plots, run in srplr's folder: pip install '.[report]'"
    if not as_json:
        print(f"\nThe report is {report}." if report else f"\n{lacking}")


def _require_writable(outputs: Iterable[Path | None], inputs: Iterable[str | None] = ()) -> None:
    """Refuse now what would fail, or destroy a file in use, after hours of training."""
    taken = [Path(name).expanduser().resolve() for name in inputs if name]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise SettingsError(f"Cannot write {path}: this command has another use for that file.")
        if path.is_dir():
            raise SettingsError(f"Cannot write {path}: it is a folder. Name a file.")
        taken.append(path.resolve())
        if path.is_file() or not path.exists():  # and not a pipe or a device
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise SettingsError(f"Cannot write {path}: {error.strerror}.") from None
