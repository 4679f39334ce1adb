"""A whole backtest."""

from typing import Any

import numpy as np

from srplr import __version__
from srplr.data.moments import to_text
from srplr.errors import SettingsError
from srplr.evaluation.backtest.present import PresentLists
from srplr.evaluation.backtest.replay import Replay
from srplr.evaluation.backtest.result import LISTS, Backtest
from srplr.evaluation.backtest.scores import Scores
from srplr.evaluation.backtest.showing import by_counting, by_model
from srplr.evaluation.protocol import DEFAULT_CUT, Cut, for_model, target_names
from srplr.evaluation.runs import hardware
from srplr.ingest.reader import read_log
from srplr.ingest.tables import Source
from srplr.progress import Reporter
from srplr.recipes.book import applicable, masks_seen, settings_for
from srplr.recommender import Recommender
from srplr.settings import Reading, separate, validated

LINES = ("all", "new_to_user")  # the kinds of target that are followed over time and by signal
SMALL_LOG = 50_000  # events
KEPT_SIGNALS = ("popularity", "visit", "dislikes")  # they qualify the others' evidence


def backtest(
    events: Source,
    model: str = "auto",
    *,
    items: Source | None = None,
    lists: Source | None = None,
    cut: Cut = DEFAULT_CUT,
    until: Cut | None = None,
    periods: int = 10,
    live: bool = False,
    cases: int = 10_000,
    signals: bool | None = None,
    progress: bool = False,
    **options: Any,
) -> Backtest:
    """Fit on the events before `cut`, then replay those up to `until`, updating after each period.

    `cut` and `until` are dates or fractions of the events. `lists` are the lists in use today.
    With `live`, events are also observed within each period. At most `cases` cases are scored.
    `signals` measures what each signal adds, by a further fit and replay for each; by default, it
    does so on a small log. `options` are those of `Recommender`.
    """
    chosen, reading = separate({"model": model, **options})
    wanted = target_names(chosen)
    settings_for(chosen := for_model(chosen))
    if periods < 1 or cases < 1:
        raise SettingsError("A backtest needs at least one period and one case.")
    reporter = Reporter(progress)
    log = read_log(events, validated(Reading, reading), items)
    replay = Replay.of(log, cut, until, periods, live, wanted, cases)
    present = None if lists is None else PresentLists.read(lists, log)
    past = replay.past().prepared()
    mask_seen = masks_seen(chosen.get("seen", "auto"), past)
    theirs = present and present.shown(replay, mask_seen)

    recommender = Recommender(progress=progress, **chosen).fit(past)
    state = recommender.state
    name, settings = state.settings.model, state.settings
    optional = [
        s for s in state.pipeline.signals if s not in KEPT_SIGNALS and state.pipeline.ranker
    ]
    ours = by_model(recommender, replay, "Backtest", reporter)
    del recommender, state
    simple = by_counting(replay, past.events.baskets, mask_seen, wanted)
    # Where the user's own items are never listed, all targets that can be hit are new to them.
    groups = {g: Scores(replay, g) for g in replay.groups if not (mask_seen and g == "new_to_user")}
    rivals = {group: scores.best_of_each_kind(simple) for group, scores in groups.items()}
    lines = {group: groups[group] for group in LINES if group in groups}

    beside_lists, plotted = {}, {}
    if theirs:
        shown, covered = theirs
        plotted = {LISTS: shown} if covered.all() else {}
        among = {group: Scores(replay, group, covered) for group in groups}
        beside_lists = {g: s.beside(ours, {LISTS: shown}) for g, s in among.items() if len(s)}

    added: dict[str, Any] = dict.fromkeys(optional)
    for signal in optional if signals or (signals is None and len(log.events) <= SMALL_LOG) else ():
        reporter.say(f"Fitting and replaying without the signal '{signal}'.")
        without = applicable(chosen | {"without": (*settings.without, signal)})
        lesser = by_model(Recommender(**without).fit(past), replay, signal, reporter)
        added[signal] = {group: scores.gain(ours, lesser) for group, scores in lines.items()}

    return Backtest(
        name,
        _protocol(replay, len(past.events), mask_seen) | {"live": live, "target_events": [*wanted]},
        {group: scores.beside(ours, rivals[group]) for group, scores in groups.items()},
        beside_lists,
        added,
        {g: scores.by_period({name: ours, **plotted, **rivals[g]}) for g, scores in lines.items()},
        {
            "settings": settings.to_dict(),
            "version": __version__,
            "hardware": hardware(settings.device),
        },
    )


def _protocol(replay: Replay, trained_on: int, mask_seen: bool) -> dict[str, Any]:
    start, end = replay.periods[[0, -1]].tolist()
    times = replay.log.events.times
    return {
        "start": to_text(start),
        "end": to_text(end),
        "trained_on": trained_on,
        "replayed": int(((times >= start) & (times < end)).sum()),
        "periods": len(replay.periods) - 1,
        "refreshes": len(replay.refreshes) - 1,
        "steps": replay.steps,
        "cases": len(replay.cases),
        "users": len(np.unique(replay.cases.histories.users)),
        "seen": "mask" if mask_seen else "keep",
        "data": replay.log.events.digest,
    }
