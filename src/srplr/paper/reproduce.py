"""Running the paper's grids, resumably, with one record per run."""

import shutil
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from srplr.errors import SettingsError
from srplr.evaluation.protocol import Protocol, make_protocol
from srplr.evaluation.runs import Run, run
from srplr.ingest.reader import read_log
from srplr.paper.grid import DATASETS, MODELS, PARTS, Cell, cells
from srplr.progress import SILENT, Reporter
from srplr.recipes import settings_for

# A model's name fixes these, and the records of version 0.1 write them otherwise.
IMPLIED = frozenset({"encoder", "logic_dim"})


def plan(
    parts: Collection[str] = (),
    datasets: Collection[str] = (),
    models: Collection[str] = (),
    values: Collection[float] = (),
) -> list[Cell]:
    """The cells of the chosen experiments. An empty choice means all."""
    for chosen, known in ((parts, PARTS), (datasets, DATASETS), (models, MODELS)):
        if unknown := [name for name in chosen if name not in known]:
            raise SettingsError(f"Unknown name '{unknown[0]}'. Choose from {', '.join(known)}.")
    planned = {
        cell.name: cell
        for dataset in datasets or DATASETS
        for part in parts or PARTS
        for cell in cells(part, dataset)
        if (not models or cell.model in models)
        and (not values or cell.value is None or cell.value in values)
    }
    if not planned:
        raise SettingsError("No run of the paper matches that choice.")
    return list(planned.values())


def reproduce(
    planned: Iterable[Cell],
    folder: Path,
    seeds: int = 1,
    epochs: int | None = None,
    reporter: Reporter = SILENT,
) -> None:
    """Run what has no record yet. Several processes may share a folder, and so the work."""

    @cache
    def protocol(dataset: str) -> Protocol:
        return make_protocol(read_log(dataset))

    for cell in planned:
        for seed in range(seeds):
            name = f"{cell.name}.seed{seed}"
            record, work = folder / f"{name}.json", folder / ".work" / name
            chosen = {"model": cell.model, "seed": seed, **cell.changes}
            chosen |= {"epochs": epochs} if epochs else {}
            try:
                with FileLock(f"{work}.lock", timeout=0):
                    if record.exists():
                        _require_same(record, chosen, protocol(cell.dataset))
                        continue
                    reporter.say(f"Running {name}")
                    run(protocol(cell.dataset), chosen, work, reporter).save(record)
                    shutil.rmtree(work, ignore_errors=True)
            except Timeout:
                reporter.say(f"Another process is running {name}.")


def recorded(folder: Path, cell: Cell) -> list[Run]:
    return [Run.load(path) for path in sorted(folder.glob(f"{cell.name}.seed*.json"))]


def _require_same(record: Path, chosen: dict[str, object], protocol: Protocol) -> None:
    facts = Run.load(record).facts
    then = facts["settings"] | {"data": facts["protocol"]["data"]}
    now = settings_for(chosen).to_dict() | {"data": protocol.description["data"]}
    if changed := [key for key in now if key in then.keys() - IMPLIED and then[key] != now[key]]:
        raise SettingsError(
            f"{record} was run with another {changed[0]} ({then[changed[0]]}). "
            "Delete it, or choose another folder with --out."
        )
