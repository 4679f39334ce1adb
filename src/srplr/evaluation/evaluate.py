"""One model's accuracy on held-out events, with popularity beside it."""

from typing import Any

from srplr.evaluation.protocol import Cut, Protocol, make_protocol
from srplr.evaluation.runs import means, metric_names, run
from srplr.ingest.inspection import describe, short_form
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.pipeline.metrics import Outcomes
from srplr.pipeline.statistics import estimate
from srplr.progress import Reporter
from srplr.recipes import settings_for
from srplr.settings import Reading, separate, validated


def evaluate(
    events: Source,
    model: str = "auto",
    *,
    items: Source | None = None,
    split: str | None = None,
    cut: Cut | None = None,
    progress: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train without the test events, then rank all items for each of them.

    `split` is "leave-one-out" or "time"; `cut` is a date or a fraction of the events. The result
    has `seen_kept` and `seen_masked` (metrics, and their 95% `intervals`), the same two under
    `popular`, and `protocol`.
    """
    chosen, reading = separate({"model": model, **options})
    settings_for(chosen)
    reporter = Reporter(progress)
    protocol = read_protocol(events, items, reading, split, cut, reporter)
    ours = run(protocol, chosen, reporter=reporter)
    popular = run(protocol, {"model": "popular", "refit": ours.facts["settings"]["refit"]})
    return {
        "model": ours.facts["settings"]["model"],
        **{view: _summary(outcomes) for view, outcomes in ours.outcomes.items()},
        "popular": {view: _summary(outcomes) for view, outcomes in popular.outcomes.items()},
        **ours.facts,
    }


def read_protocol(
    events: Source,
    items: Source | None,
    reading: dict[str, Any],
    split: str | None,
    cut: Cut | None,
    reporter: Reporter,
) -> Protocol:
    protocol = make_protocol(read_log(events, validated(Reading, reading), items), split, cut)
    reporter.say("Training on " + short_form(describe(protocol.visible)))
    return protocol


def _summary(outcomes: Outcomes) -> dict[str, Any]:
    estimates = {
        name: estimate(outcomes.metric(name), outcomes.users) for name in metric_names(outcomes)
    }
    intervals = {name: [max(e.low, 0.0), min(e.high, 1.0)] for name, e in estimates.items()}
    return means(outcomes) | {"intervals": intervals}
