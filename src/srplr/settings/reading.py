"""The options for reading a log."""

from dataclasses import dataclass
from typing import Literal

from srplr.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a log. Column names are matched in any letter case."""

    user_column: str | None = setting(None, "Column of users or sessions; 'none' for one person.")
    item_column: str | None = setting(None, "Column of items.")
    time_column: str | None = setting(
        None, "Column of times; 'day,clock' or 'year,month,day' for several; 'none' for file order."
    )
    date_order: Literal["day-first", "month-first"] | None = setting(
        None, "How to read a date such as 01/02/2024."
    )
    time_format: str | None = setting(None, "The times' form for strptime, such as %d%b%Y:%H%M.")
    layout: Literal["table", "headerless", "sequences", "baskets"] | None = setting(
        None, "A text file's shape: named or unnamed columns, a line per user, or per basket."
    )
    encoding: str | None = setting(
        None, "The encoding of text that is not Unicode, such as cp1252."
    )
    sql: str | None = setting(None, "The query for events, where the source is a database.")
    label_column: str | None = setting(None, "Column whose 0 marks a row as no event, or 'none'.")
    event_column: str | None = setting(None, "Column of event types.")
    event_types: tuple[str, ...] = setting((), "Keep only these event types.")
    dislike_events: tuple[str, ...] = setting((), "Event types that are dislikes.")
    rating_column: str | None = setting(None, "Column of ratings.")
    dislike_rating: float | None = setting(None, "Ratings at or below this are dislikes.")
    quantity_column: str | None = setting(None, "Column of quantities.")
    dislike_returns: bool = setting(False, "Rows with a negative quantity are dislikes.")
    keep_placeholders: bool = setting(False, "Take a very frequent NA or 0 for a real id.")
    baskets: bool | None = setting(None, "Whether a user's events at one time form a basket.")
    max_user_events: int | None = setting(
        None, "Most events of one user; 0 for no limit. By default only bots reach it.", ge=0
    )
    k_core: int = setting(1, "Keep users and items with at least this many events.", ge=1)

    items_id_column: str | None = setting(None, "The items table's column of ids.")
    items_encoding: str | None = setting(None, "The items table's encoding, if it has its own.")
    items_sql: str | None = setting(None, "The query for items, where their source is a database.")
    title_column: str | None = setting(None, "Column of titles; 'none' for no titles.")
    category_column: str | None = setting(None, "Column of categories; 'none' for none.")
    attribute_kinds: tuple[str, ...] = setting(
        (),
        "Kinds of the items table's columns, as NAME=KIND: text, category, categories, number, "
        "flag, date, vector, or skip.",
    )
    learn_from: tuple[str, ...] = setting(
        (), "The only columns of the items table that the model learns from, or 'none'."
    )
