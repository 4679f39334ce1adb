"""Why an item is in a list: measured effects of history events, and counts of real people."""

from dataclasses import dataclass

import numpy as np
import torch

from srplr.data.events import Array, Events, Histories
from srplr.pipeline.pipeline import Pipeline
from srplr.placements.lookup import Lookup
from srplr.placements.request import Reason
from srplr.placements.steering import Branch
from srplr.signals.pairs import REACH_STEPS

EVENTS_TRIED = 50  # the newest
RAISING, LOWERING, RULES = 3, 1, 2  # reasons of each kind for an item
SMALLEST_AMOUNT = 0.005


@dataclass(frozen=True)
class Explainer:
    pipeline: Pipeline
    sequences: Events
    catalogue: Lookup

    def explain(self, history: Histories, branch: Branch, items: Array) -> list[list[Reason]]:
        """Reasons for each of the items that one history was served under one branch."""
        history = history.copied()
        history = history.select(history.source.items < self.sequences.n_items)
        source, end = history.source, int(history.ends[0])
        effects = self.effects(history, items)
        events = np.arange(end - len(effects), end)
        everything = slice(int(history.starts[0]), end)
        taken = source.items[everything][source.liked[everything]]
        explained = []
        for item, amounts in zip(items.tolist(), effects.T, strict=True):
            order = np.argsort(-amounts, kind="stable")
            raising = [i for i in order[:RAISING] if amounts[i] > SMALLEST_AMOUNT]
            lowering = [i for i in order[-LOWERING:] if amounts[i] < -SMALLEST_AMOUNT]
            reasons = [self._event(source, events[i], amounts[i]) for i in raising + lowering]
            reasons += self._steering(branch, item)
            if self.pipeline.ranker:
                causes = [int(source.items[events[i]]) for i in raising if source.liked[events[i]]]
                rules = (self._rule(cause, item) for cause in dict.fromkeys(causes))
                reasons += [rule for rule in rules if rule.count][:RULES]
                if times := int((taken == item).sum()):
                    text = f"The history has it {times} time{'s' * (times > 1)} already"
                    reasons.append(Reason("repeat", text, count=times))
            if not raising:
                count = int(self.sequences.popularity[item])
                reasons.append(Reason("popular", f"Taken {count:,} times in all", count=count))
            explained.append(reasons)
        return explained

    @torch.inference_mode()
    def effects(self, history: Histories, items: Array) -> Array:
        """[events, items]: the score, minus the score with that event taken out of the history."""
        length = int(history.lengths[0])
        count = min(length, EVENTS_TRIED)
        copies = history[np.zeros(count + 1, int)].copied()
        keep = np.ones(len(copies.source.items), bool)
        keep[copies.ends[:count] - count + np.arange(count)] = False
        copies = copies.select(keep)
        values = self.pipeline.score(copies, np.tile(items, (len(copies), 1)))
        return values[-1] - values[:-1]

    def _event(self, source: Events, event: int, amount: float) -> Reason:
        item = int(source.items[event])
        subject = self.catalogue.label(item)
        subject = subject if source.liked[event] else f"Disliking {subject}"
        text = f"{subject} {'raised' if amount > 0 else 'lowered'} it by {abs(amount):.2f}"
        return Reason("event", text, self.catalogue.ids[item], round(float(amount), 4))

    def _steering(self, branch: Branch, item: int) -> list[Reason]:
        reasons = []
        if branch.pull is not None and (pull := float(branch.pull[item])) > SMALLEST_AMOUNT:
            wanted = " AND ".join(map(self.catalogue.label, branch.wanted))
            text = f"Being like {wanted} raised it by {pull:.2f}"
            reasons.append(Reason("query", text, amount=round(pull, 4)))
        if branch.push is not None and (push := float(branch.push[item])) > SMALLEST_AMOUNT:
            assert branch.pusher is not None
            cause = int(branch.pusher[item])
            text = f"Being like the unwanted {self.catalogue.label(cause)} lowered it by {push:.2f}"
            reasons.append(Reason("dislike", text, self.catalogue.ids[cause], round(-push, 4)))
        return reasons

    def _rule(self, first: int, then: int) -> Reason:
        followed, took = people_who_followed(self.sequences, first, then)
        a, b = self.catalogue.label(first), self.catalogue.label(then)
        text = f"{followed:,} of the {took:,} people who took {a} took {b} soon after"
        return Reason("rule", text, self.catalogue.ids[first], count=followed, out_of=took)


def people_who_followed(sequences: Events, first: int, then: int) -> tuple[int, int]:
    """How many people took `then` within REACH_STEPS after `first`, of all who took `first`."""
    offsets, grouped = sequences.by_item
    firsts, thens = (grouped[offsets[item] : offsets[item + 1]] for item in (first, then))
    owners, steps = sequences.owners, sequences.steps
    places = np.searchsorted(steps[thens], steps[firsts], side="right")
    causes, nexts = firsts[places < len(thens)], thens[places[places < len(thens)]]
    soon = (owners[nexts] == owners[causes]) & (steps[nexts] - steps[causes] <= REACH_STEPS)
    return len(np.unique(owners[causes[soon]])), len(np.unique(owners[firsts]))
