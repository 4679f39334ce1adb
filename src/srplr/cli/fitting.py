"""Commands that read a log or change a model."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import srplr
from srplr.cli import display
from srplr.cli.options import AsJson, Events, Items, ModelFolder, Quiet, with_options
from srplr.errors import SettingsError
from srplr.settings import PARTS, Reading
from srplr.tabular import printable


def demo(
    out: Annotated[
        Path | None, Option(help="Keep the shop's files and model in this folder.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Then open the explorer page.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="The page's port.")] = 8000,
) -> None:
    """Train, check and recommend on a synthetic shop."""
    from pyarrow.csv import write_csv

    from srplr.data.synthetic import shop

    if serve:
        from srplr.serving.server import serve as run_server
    if out and out.exists() and any(out.iterdir()):
        raise SettingsError(f"{out} is not empty. Name a new folder for the demo's files.")
    print("This shop is synthetic: its shoppers and their habits are made up.")
    events, items = shop()
    with tempfile.TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        model = srplr.Recommender(epochs=8, progress=True).fit(events, items, out=folder / "model")
        write_csv(events, folder / "events.csv")
        write_csv(items, folder / "items.csv")
        print("\n" + display.check_text(model.state.check))
        query = '(laptop OR tablet) AND NOT "gaming mouse"'
        examples: dict[str, dict[str, Any]] = {
            "After a laptop": {"history": ["laptop"], "k": 3, "explain": True},
            "After a tent and a kettle": {"history": ["tent", "kettle"], "k": 5},
            "The same, disliking the tamper": {
                "history": ["tent", "kettle"],
                "dislikes": ["tamper"],
                "k": 5,
            },
            query: {"query": query, "k": 5},
        }
        for title, request in examples.items():
            print(f"\n{title}\n{display.list_text(model.recommend(**request))}", flush=True)
        launch = {"item_id": "travel-grinder", "title": "Travel coffee grinder"}
        model.update(items=[launch], out=folder / "model")
        answer = model.recommend(["espresso machine", "coffee grinder"], k=5, new_items=1)
        print(f"\nLaunched with only its title, '{launch['title']}', and given a slot")
        print(display.list_text(answer), flush=True)
        if serve:
            run_server(folder / "model", port=port, open_page=True)


@with_options(Reading)
def inspect(
    events: Events, items: Items = None, as_json: AsJson = False, *, options: dict[str, Any]
) -> None:
    """Show how a log is understood, without training."""
    facts = srplr.inspect(events, items, **options)
    if as_json:
        display.print_json(facts)
    else:
        print(display.inspection_text(facts))


@with_options(*PARTS, Reading)
def fit(
    events: Events,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    items: Items = None,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Train a model and save it. A killed run resumes."""
    from srplr.nn import cluster

    model = srplr.Recommender(progress=not quiet, **options).fit(events, items, out=out)
    if cluster.rank() == 0:
        print(f"Saved the model '{model.settings.model}' to {out}.")
        print(display.check_text(model.state.check))


@with_options(Reading, without=("baskets", "k_core"))
def update(
    folder: ModelFolder,
    events: Annotated[
        str | None, Argument(metavar="NEW_EVENTS", help="A file, folder, glob or address, or -.")
    ] = None,
    items: Items = None,
    retire: Annotated[
        list[str] | None, Option(metavar="ITEM", help="Stop recommending an item.")
    ] = None,
    retire_file: Annotated[
        Path | None, Option(help="The same for a file of items, one a line.")
    ] = None,
    restore: Annotated[list[str] | None, Option(metavar="ITEM", help="Undo --retire.")] = None,
    device: Annotated[str, Option(help="cpu, cuda, cuda:1, ... or auto.")] = "auto",
    as_json: AsJson = False,
    quiet: Quiet = False,
    *,
    options: dict[str, Any],
) -> None:
    """Learn from new events, users and items, and from servers' journal; retire items."""
    from srplr.cli.filters import listed
    from srplr.ingest.inspection import left_out_lines
    from srplr.storage.folder import require_model, writing
    from srplr.storage.journal import JOURNAL

    retired = listed(retire, retire_file) or []
    require_model(folder)
    if not (events or items or retire or retire_file or restore or (folder / JOURNAL).exists()):
        raise SettingsError("Give new events, --items, --retire or --restore.")
    with writing(folder):
        model = srplr.Recommender.load(folder, progress=not quiet)
        change = model.update(
            events,
            items,
            retire=retired,
            restore=restore or (),
            out=folder,
            device=device,
            **options,
        )
    if as_json:
        display.print_json(change)
        return
    print(
        "Added {new_events:,} events, {new_users:,} users and {new_items:,} items. "
        "Changed items: {changed_items:,}. Retired items: {retired:,}.".format(**change)
    )
    if change["live_events"]:
        print("Learned from {live_events:,} live events.".format(**change))
    for line in left_out_lines(change["left_out"]) + change["notes"]:
        print(printable(line))
    for line in display.ignored_lines(change["ignored"]):
        print(line)
    if change["new_events"] + change["live_events"] and model.state.check:
        print(
            "The model was tested before it learned them. " + display.check_text(model.state.check)
        )


def forget(folder: ModelFolder, users: Annotated[list[str], Argument(metavar="USER")]) -> None:
    """Delete users' stored histories from a model."""
    from srplr.storage.folder import discard_checkpoints, require_model, writing

    require_model(folder)
    with writing(folder):
        model = srplr.Recommender.load(folder)
        unknown = model.forget(*users)
        model.save(folder)
        discard_checkpoints(folder)
    print(f"Histories deleted: {len(set(users) - set(unknown)):,}.")
    if unknown:
        raise SettingsError(
            f"The model has no user {', '.join(unknown)}. Their events up to now will be left out."
        )
