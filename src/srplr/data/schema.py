"""What a fit inferred about its input. Later files are read by it."""

from dataclasses import dataclass, field
from typing import Literal

from srplr.data.moments import DateOrder

# epoch: since 1970, in any unit. date: text. spreadsheet: days since 1900.
# number: only gives an order. none: the order of the rows.
TimeForm = Literal["epoch", "date", "spreadsheet", "number", "none"]


@dataclass(frozen=True)
class Schema:
    columns: dict[str, str] = field(default_factory=dict)  # by role
    time_form: TimeForm | None = None  # None: the log was not read from a table
    time_unit: int | None = None  # nanoseconds in one unit of an epoch or a number
    date_order: DateOrder | None = None
    local_times: bool = False  # dates name no zone, so they may be ahead of UTC
    layout: str | None = None
    width: int = 0  # the number of columns
    line_ends: bool | None = None  # whether text files end their last line
    unordered: bool = False  # histories came sorted by item id, so they are only sets
    placeholders: dict[str, list[str]] = field(default_factory=dict)  # by role
    former_columns: dict[str, list[str]] = field(default_factory=dict)  # from before a renaming
    items_id_column: str | None = None  # of the items table
    digests: list[str] = field(default_factory=list)  # of each file, in a log without times
    # Events from last lines that may have been cut off: the last cell's role, the time, the item.
    doubtful_rows: list[tuple[str, int, str]] = field(default_factory=list)

    @property
    def dated(self) -> bool:
        return self.time_form in ("epoch", "date", "spreadsheet")
