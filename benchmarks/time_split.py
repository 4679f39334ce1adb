"""Accuracy under the time split, and an update beside a full refit, averaged over three cuts.

Each cut is scored on the tenth of the events that follows it.
"""

import argparse
import sys
import time

import numpy as np
from srplr.training.presets import resolve
from srplr.training.stages import fit
from srplr.training.update import update

from srplr.evaluation.protocol import cut_time, scored_against, split_by_time
from srplr.evaluation.runs import score
from srplr.ingest.merging import merge
from srplr.ingest.reader import read_log

TENTHS = (7, 8, 9)


def main(events: str, models: list[str], with_update: bool) -> None:
    log, results, earlier = read_log(events), {}, None

    def record(name: str, state: object, started: float, protocol: object) -> None:
        seconds = time.process_time() - started
        outcomes = score(state.model, protocol)["seen_masked" if state.mask_seen else "seen_kept"]
        results.setdefault(name, []).append((outcomes.metric("ndcg@10").mean(), seconds))
        print(f"cut {tenth / 10}, {name}: NDCG@10 {results[name][-1][0]:.4f}, {seconds:.1f} CPU s")

    for tenth in TENTHS:
        cut, until = tenth / 10, (tenth + 1) / 10 if tenth < 9 else None
        protocol = split_by_time(log, cut, until)
        if with_update:
            if earlier is None:
                older = split_by_time(log, (tenth - 1) / 10).visible
                earlier = fit(older, resolve({}, older.events))
            times, started = log.events.times, time.process_time()
            fresh = log.select(
                (times >= cut_time(log, (tenth - 1) / 10)) & (times < cut_time(log, cut))
            )
            merged, is_new, _ = merge(earlier.log, fresh, {})
            updated = update(earlier, merged, is_new)
            record("update", updated, started, scored_against(merged, log, cut, until))
            lists = served_items(updated)
            print(
                f"  new items: {merged.events.n_items - earlier.model.n_items}, of which "
                f"{(lists >= earlier.model.n_items).sum()} are in someone's top 10"
            )
        for name in models:
            started, visible = time.process_time(), protocol.visible
            state = fit(visible, resolve({"model": name, "refit": True}, visible.events))
            record(name, state, started, protocol)
            earlier = state if name == "auto" else earlier
    for name, values in results.items():
        print("mean, {}: NDCG@10 {:.4f}, {:.1f} CPU s".format(name, *np.mean(values, axis=0)))


def served_items(state: object) -> np.ndarray:
    from srplr.pipeline.top import top_lists

    histories = state.log.events.histories()
    return np.unique(top_lists(state.model, histories, 10, [state.mask_seen])[0].items)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("--models", default="popular,rules,sasrec,auto")
    parser.add_argument("--update", action="store_true", help="needs auto among the models")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    main(arguments.events, arguments.models.split(","), arguments.update)
