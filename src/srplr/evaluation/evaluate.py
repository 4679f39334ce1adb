"""One model's accuracy on held-out events, beside the best simple recommender."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from srplr.data.events import Array
from srplr.data.log import Log
from srplr.errors import DataError
from srplr.evaluation.protocol import (
    Cut,
    Protocol,
    for_model,
    in_words,
    make_protocol,
    target_names,
)
from srplr.evaluation.runs import VIEWS, means, metric_names, run
from srplr.evaluation.wording import against, view_title
from srplr.ingest.inspection import describe, short_form
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.pipeline.metrics import DEPTH, Outcomes, judge_items
from srplr.pipeline.statistics import estimate
from srplr.progress import Reporter
from srplr.recipes import settings_for
from srplr.recipes.baselines import counting_pipeline, has_use, kind_of, simple_lists
from srplr.settings import Reading, separate, validated
from srplr.tabular import Table, interval


def evaluate(
    events: Source,
    model: str = "auto",
    *,
    items: Source | None = None,
    split: str | None = None,
    cut: Cut | None = None,
    test: Source | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train without the test events, then rank all items for each of them.

    `split` is "leave-one-out" or "time"; `cut` is a date or a fraction of the events. With `test`,
    all of `events` are for training. The result has a `verdict`, `seen_kept` and `seen_masked`
    (metrics, and their 95% `intervals`), the same two under `popular` and `best_simple`, and
    `protocol`.
    """
    chosen, reading = separate({"model": model, **options})
    wanted = target_names(chosen)
    settings_for(chosen := for_model(chosen))
    reporter = Reporter(progress)
    protocol = read_protocol(events, items, reading, split, cut, test, wanted, reporter)
    ours = run(protocol, chosen, reporter=reporter)
    settings, served = ours.facts["settings"], ours.facts["protocol"]["served"]
    popular = run(protocol, {"model": "popular", "refit": settings["refit"]})
    name, simple = _best_simple(protocol, served, wanted)
    theirs = simple[served].metric("ndcg@10")
    gain = estimate(ours.metric(served, "ndcg@10") - theirs, protocol.people)
    rival = f"the best simple recommender, {kind_of(name)}"
    return {
        "model": settings["model"],
        "verdict": f"As served, {settings['model']} was {against(rival, theirs.mean(), gain)}.",
        **_summaries(ours.outcomes),
        "popular": _summaries(popular.outcomes),
        "best_simple": {"name": name, "gain": gain._asdict(), **_summaries(simple)},
        **ours.facts,
    }


def as_text(result: dict[str, Any]) -> str:
    """What `evaluate` returned, for a person."""
    model, served = result["model"], result["protocol"]["served"]
    names = model, kind_of(result["best_simple"]["name"]), "popular"
    tables = []
    for view in sorted(VIEWS, key=lambda name: name != served):
        sides = result[view], result["best_simple"][view], result["popular"][view]
        rows = [
            [name, *(interval(side[name], *side["intervals"][name]) for side in sides)]
            for name in sides[0]["intervals"]
        ]
        rows.append(["coverage", *(f"{side['coverage']:.4f}" for side in sides)])
        header = ["Metric", *(f"{name} [95%]" for name in names)]
        gain = interval(**result["best_simple"]["gain"], signed=True)
        note = f"NDCG@10 of {model} minus {names[1]}, paired over users: {gain}" * (view == served)
        tables.append(Table(view_title(view, {model: served}), header, rows, note))
    return "\n\n".join([result["verdict"], in_words(result["protocol"]), *map(str, tables)])


def read_protocol(
    events: Source,
    items: Source | None,
    reading: dict[str, Any],
    split: str | None,
    cut: Cut | None,
    test: Source | None,
    target_events: Collection[str],
    reporter: Reporter,
) -> Protocol:
    log = read_log(events, validated(Reading, reading), items)
    held = None if test is None else _read_test(test, log)
    protocol = make_protocol(log, split, cut, held, target_events)
    reporter.say("Training on " + short_form(describe(protocol.visible)))
    return protocol


def _read_test(source: Source, log: Log) -> Log:
    """By the log's own schema; or, as a test file often has no times, by one of its own."""
    try:
        return read_log(source, earlier=log)
    except DataError:
        own = read_log(source, replace(log.reading, time_column=None, max_user_events=0))
        if own.timed:
            raise
        return own


def _best_simple(
    protocol: Protocol, served: str, target_events: Collection[str]
) -> tuple[str, dict[str, Outcomes]]:
    """The best is chosen on the test cases themselves, which flatters it."""
    counts, cases = counting_pipeline(protocol.visible, target_events), protocol.cases

    def judged(lists: Array) -> Outcomes:
        outcomes = judge_items(lists, cases, len(protocol.visible.items))
        return replace(outcomes, users=protocol.people)

    by_mask = simple_lists(counts, cases.histories, DEPTH, VIEWS.values())
    lists = {view: by_mask[mask] for view, mask in VIEWS.items()}
    names = [name for name in lists[served] if has_use(name, VIEWS[served])]
    best = max(names, key=lambda name: judged(lists[served][name]).metric("ndcg@10").mean())
    return best, {view: judged(own[best]) for view, own in lists.items()}


def _summaries(outcomes: dict[str, Outcomes]) -> dict[str, Any]:
    return {view: _summary(own) for view, own in outcomes.items()}


def _summary(outcomes: Outcomes) -> dict[str, Any]:
    estimates = {
        name: estimate(outcomes.metric(name), outcomes.users) for name in metric_names(outcomes)
    }
    intervals = {name: [max(e.low, 0.0), min(e.high, 1.0)] for name, e in estimates.items()}
    return means(outcomes) | {"intervals": intervals}
