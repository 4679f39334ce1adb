"""Times, however they are written, as exact nanoseconds since 1970 in UTC."""

from typing import Any, Literal

import duckdb

from srplr.errors import DataError

DateOrder = Literal["day-first", "month-first"] | None

# A number may have a decimal comma, and groups of thousands. 1,234 alone could be either.
_MACROS = r"""
CREATE OR REPLACE MACRO numeral(t) AS CASE
    WHEN regexp_full_match(t, '-?\d{1,3}((,\d{3}){2,}(\.\d+)?|,\d{3}\.\d+)')
        THEN replace(t, ',', '')
    WHEN regexp_full_match(t, '-?\d{1,3}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)')
        THEN replace(replace(t, '.', ''), ',', '.')
    WHEN regexp_full_match(t, '-?\d{1,3}([\pZ'']\d{3})+([.,]\d+)?')
        THEN replace(regexp_replace(t, '[\pZ'']', '', 'g'), ',', '.')
    ELSE replace(replace(t, '−', '-'), ',', '.') END;
CREATE OR REPLACE MACRO whole(t) AS regexp_full_match(t, '-?\d{1,19}');
CREATE OR REPLACE MACRO number(t) AS
    CASE WHEN whole(t) THEN t::DOUBLE ELSE TRY_CAST(numeral(t) AS DOUBLE) END;
CREATE OR REPLACE MACRO unit(n) AS CASE WHEN abs(n) < 9e9 THEN 1000000000 WHEN abs(n) < 9e12
    THEN 1000000 WHEN abs(n) < 9e15 THEN 1000 ELSE 1 END;
CREATE OR REPLACE MACRO scaled(t, factor) AS TRY(CASE WHEN whole(t) THEN t::BIGINT * factor
    ELSE (numeral(t)::DECIMAL(28, 9) * factor::INTEGER)::BIGINT END);
CREATE OR REPLACE MACRO parts(t) AS regexp_extract(upper(t),
    '^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(.*?)(?:[T ,]*(\d{1,2}:\d\d(?::\d\d)?)'
    || '(?:[.,](\d+))?\pZ?([AP]M)? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?)?$',
    ['day', 'clock', 'fraction', 'half', 'sign', 'hours', 'minutes']);
CREATE OR REPLACE MACRO clock(p) AS CASE WHEN p.clock = '' THEN 0 ELSE
    epoch_ns(try_strptime('1970 ' || p.clock || p.half,
        ['%Y %H:%M:%S', '%Y %H:%M', '%Y %I:%M:%S%p', '%Y %I:%M%p']))
    + rpad(p.fraction, 9, '0')::BIGINT
    - (p.sign || '1')::BIGINT * (('0' || p.hours)::BIGINT * 60 + ('0' || p.minutes)::BIGINT)
        * 60000000000 END;
"""
_PLAIN_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,9})?Z?)?"
_NUMERIC_DATE = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?\d{2,4}"
SERIAL_1970, SERIAL_1990, SERIAL_2100 = 25_569, 32_874, 73_051  # a spreadsheet counts days


def define_macros(db: duckdb.DuckDBPyConnection) -> None:
    db.execute(_MACROS)


def time_sql(
    db: duckdb.DuckDBPyConnection, rows: str, order: DateOrder, column: str
) -> tuple[str, DateOrder]:
    """SQL that turns the text columns `time` and `"offset"` of `rows` into nanoseconds.

    It gives NULL for a value that is not a time. Also returns the order of day and month.
    """
    count, numbers, low, high, fractions, offsets = one_row(
        db,
        f"""SELECT count(*), count(n), min(n), max(n), bool_or(n != floor(n)), count("offset")
        FROM (SELECT "offset", CASE WHEN time NOT LIKE '%:%' THEN number(time) END AS n
            FROM {rows})""",
    )
    numeric_times, named_date = numbers > count / 2, "date" in column.casefold()
    if numeric_times and SERIAL_1990 <= low <= high <= SERIAL_2100 and (fractions or named_date):
        sql = f"round((number(time) - {SERIAL_1970}) * 86400000)::BIGINT * 1000000"
    elif numeric_times and not (19_000_101 <= low <= high <= 21_001_231 and _are_days(db, rows)):
        # Exports in different units can be told apart only if every value is a plausible epoch.
        mixed = low > 1e8 and high > 200 * low
        magnitude = "number(time)" if mixed else f"'{max(high, -low)}'::DOUBLE"
        sql = f"scaled(time, unit({magnitude}))"
    else:
        order = _date_order(db, rows, order)
        numeric = "%m-%d" if order == "month-first" else "%d-%m"
        days = (numeric, "%d-%b", "%d-%B", "%b-%d", "%B-%d")
        formats = [f"{day}-{year}" for year in ("%y", "%Y") for day in days]
        sql = rf"""TRY(CASE WHEN regexp_full_match(time, '{_PLAIN_ISO}')
            THEN epoch_ns(time::TIMESTAMP_NS)
            ELSE list_transform([parts(time)], lambda p: clock(p) + epoch_ns(CASE
                WHEN regexp_full_match(p.day, '\d{{8}}') THEN strptime(p.day, '%Y%m%d')
                WHEN regexp_matches(p.day, '^\d{{4}}')
                    THEN strptime(regexp_replace(p.day, '[-/., ]+', '-', 'g'), '%Y-%m-%d')
                ELSE strptime(regexp_replace(p.day, '[-/., ]+', '-', 'g'), {formats})
            END))[1] END)"""
    if offsets:  # a clock time, or a number that only orders the events of one day
        sql += """ + CASE WHEN "offset" IS NULL THEN 0 WHEN "offset" LIKE '%:%'
            THEN TRY(clock(parts("offset"))) ELSE scaled("offset", 1000) END"""
    return sql, order


def one_row(db: duckdb.DuckDBPyConnection, sql: str) -> tuple[Any, ...]:
    return db.execute(sql).fetchall()[0]


def _are_days(db: duckdb.DuckDBPyConnection, rows: str) -> bool:
    return one_row(db, f"SELECT bool_and(try_strptime(time, '%Y%m%d') NOTNULL) FROM {rows}")[0]


def _date_order(db: duckdb.DuckDBPyConnection, rows: str, known: DateOrder) -> DateOrder:
    day_first, month_first, doubtful, dotted = one_row(
        db,
        f"""SELECT min(time) FILTER (p.a::INT > 12), min(time) FILTER (p.b::INT > 12),
            min(time) FILTER (p.a::INT != p.b::INT), bool_and(p.mark = '.')
        FROM (SELECT time, regexp_extract(time, '{_NUMERIC_DATE}', ['a', 'mark', 'b']) AS p
            FROM {rows} WHERE regexp_matches(time, '{_NUMERIC_DATE}'))""",
    )
    if day_first and month_first:
        raise DataError(
            f"The dates mix day-first ('{day_first}') and month-first ('{month_first}')."
        )
    if known or not doubtful:
        return known
    if month_first:
        return "month-first"
    if day_first or dotted:
        return "day-first"
    raise DataError(
        f"The date '{doubtful}' could be day-first or month-first, and no other row settles it. "
        "Pass --date-order day-first or --date-order month-first."
    )
