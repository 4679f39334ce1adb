"""What a backtest found, as data, as a verdict and as tables."""

from dataclasses import dataclass
from typing import Any

from srplr.evaluation.wording import against, counted, listed
from srplr.pipeline.statistics import Estimate
from srplr.tabular import Table, interval

GROUPS = {
    "all": "All targets",
    "new_to_user": "New to the user",
    "returning_visitors": "Returning visitors",
    "new_visitors": "New visitors",
    "new_items": "New items",
}
LISTS = "your lists"
SIGNALS_NOTE = (
    "Each is the model minus one that was fitted and replayed without that signal. Signals "
    "overlap, so these do not sum, and the intervals leave out the chance in fitting."
)


@dataclass(frozen=True)
class Backtest:
    """A `gain` is the model's NDCG@10 minus another's, with its 95% interval paired over users."""

    model: str
    protocol: dict[str, Any]
    groups: dict[str, Any]  # by kind of target: the model beside the simple recommenders
    lists: dict[str, Any]  # the same beside the present lists, on the cases that had one
    signals: dict[
        str, Any
    ]  # by signal and kind of target: the gain over a model without it, or None
    periods: dict[str, Any]  # by kind of target
    facts: dict[str, Any]  # settings, version and hardware

    def to_dict(self) -> dict[str, Any]:
        found = {name: value for name, value in vars(self).items() if name != "facts"}
        return {"verdict": self.verdict, **found, **self.facts}

    @property
    def verdict(self) -> str:
        whole, novel = self.groups["all"], self.groups.get("new_to_user")
        text = _against(whole, f"the best simple recommender, {whole['best']}")
        if self.lists:
            text = f"{_against(self.lists['all'], LISTS)} and {text}"
        if novel:
            text += f"; on targets new to the user, it was {_against(novel, novel['best'])}"
        return f"Replayed in time, {self.model} was {text}."

    @property
    def method(self) -> str:
        p = self.protocol
        sampled = f", sampled from {p['steps']:,}" if p["steps"] > p["cases"] else ""
        targets = (
            f" Only {listed(p['target_events'])} events are targets." if p["target_events"] else ""
        )
        live = f", and took in new events {p['refreshes']:,} times in all" if p["live"] else ""
        own = "left out" if p["seen"] == "mask" else "allowed"
        return (
            f"Every recommender learned from the {p['trained_on']:,} events before {p['start']}. "
            f"The {p['replayed']:,} events from then to {p['end']} were replayed in "
            f"{counted(p['periods'], 'period')}. Each recommender was updated after every "
            f"period{live}. A case is all that one user did at one time: "
            f"{counted(p['cases'], 'case')} of {counted(p['users'], 'user')}{sampled}.{targets} "
            f"Its list of 10 was made from earlier events alone, with the user's own items {own}. "
            "Each simple recommender has the setting that is best on these cases, which flatters "
            "it. Intervals are 95%, paired over users."
        )

    def overall(self) -> Table:
        whole = self.groups["all"]
        rows = [
            [
                name,
                interval(own["ndcg@10"], *own["interval"]),
                f"{own['hit@10']:.4f}",
                f"{own['coverage']:.1%}",
                interval(**own["gain"], signed=True) if "gain" in own else "",
            ]
            for name, own in [(self.model, whole["model"]), *whole["rivals"].items()]
        ]
        header = ["Recommender", "NDCG@10", "Hit@10", "Coverage", f"Gain of {self.model} over it"]
        note = "Coverage is the share of all items that any list held."
        return Table(GROUPS["all"], header, rows, note)

    def by_group(self) -> Table:
        note = "New visitors had no earlier event, and new items none before the replay."
        if "new_to_user" in self.groups:
            note += " For targets new to the user, every list leaves out the user's own items."
        return self._beside(self.groups, "NDCG@10 by kind of target", "the best of them", note)

    def beside_lists(self) -> list[Table]:
        if not self.lists:
            return []
        whole = self.lists["all"]
        note = (
            f"{whole['cases']:,} of {counted(self.protocol['cases'], 'case')} had a list of yours, "
            "and both sides are scored on those alone. Of the 10 places, yours filled "
            f"{whole['rivals'][LISTS]['length']:.1f} on average with items that the log knows. A "
            "list made after the events that it is scored on makes this comparison worthless."
        )
        return [self._beside(self.lists, f"NDCG@10 beside {LISTS}", LISTS, note)]

    @property
    def unmeasured(self) -> list[str]:
        if all(self.signals.values()):
            return []
        return [
            f"To see what each signal adds ({', '.join(self.signals)}), pass --signals. "
            "It fits and replays once more for each."
        ]

    def by_signal(self) -> list[Table]:
        if not any(self.signals.values()):
            return []
        groups = list(next(iter(self.signals.values())))
        rows = [
            [name, *(interval(**gains[group], signed=True) for group in groups)]
            for name, gains in self.signals.items()
        ]
        header = ["Signal", *(GROUPS[group] for group in groups)]
        return [Table("NDCG@10 that each signal adds", header, rows, SIGNALS_NOTE)]

    def __str__(self) -> str:
        tables = [*self.beside_lists(), self.overall(), self.by_group(), *self.by_signal()]
        return "\n\n".join([self.verdict, self.method, *map(str, tables), *self.unmeasured])

    def _beside(self, groups: dict[str, Any], title: str, best: str, note: str) -> Table:
        rows = [
            [
                GROUPS[name],
                f"{group['cases']:,}",
                *(f"{own['ndcg@10']:.4f}" for own in (group["model"], *group["rivals"].values())),
                interval(**group["rivals"][group["best"]]["gain"], signed=True),
            ]
            for name, group in groups.items()
        ]
        header = ["Targets", "Cases", self.model, *groups["all"]["rivals"], f"Gain over {best}"]
        return Table(title, header, rows, note)


def _against(group: dict[str, Any], name: str) -> str:
    best = group["rivals"][group["best"]]
    return against(name, best["ndcg@10"], Estimate(**best["gain"]))
