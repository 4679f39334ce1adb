"""What columns are usually called, and what their values look like."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from srplr.data.moments import FIRST_EPOCH, nanoseconds


def _ending(words: str, *suffixes: str) -> list[str]:
    return [word + suffix for word in words.split() for suffix in suffixes]


_PEOPLE = "user customer visitor client member account reviewer buyer shopper person"
_MORE_PEOPLE = "household player listener reader student subscriber cust profile"
_THINGS = "article track song book video film game business content artist anime post"
_MORE_THINGS = "venue poi location recipe news app course listing hotel variant goods ad job"

# In order of preference, in lower case and without punctuation.
USUAL = {
    "user": [
        "customeruniqueid",
        *_ending(_PEOPLE, "id", ""),
        *["uid", "custid", "customerno", "userpseudoid", "distinctid", "username", "profileid"],
        *_ending(f"{_PEOPLE} {_MORE_PEOPLE}", "id", "uniqueid", "uuid", "key", "number", "no"),
        *_ending(_PEOPLE, "code", "idx", "hash", "email"),
        *_ending(_MORE_PEOPLE, ""),
        *["anonymousid", "fullvisitorid", "deviceid", "cookieid", "email", "customername"],
        *_ending("anon pseudo guest browser domainuser amplitude", "id"),
        *["cookie", "profilename"],
    ],
    "session": [*_ending("session visit usersession", "id", ""), "sessionkey", "sid"],
    "basket": [
        *["invoiceno", "ordernumber", "orderno", "ordernum", "invoicenumber", "billno"],
        *_ending("invoice basket cart", "id", ""),
        *["orderid", "transactionid", "transactionno", "transaction", "receiptid", "receiptno"],
    ],
    "item": [
        *_ending("item product movie", "id", ""),
        *["stockcode", "sku", "asin", "parentasin", "isbn", "iid", "productcode", "itemcode"],
        *_ending(_THINGS, "id", ""),
        *["skuid", "lineitemsku", "productsku", "itemsku", "variantsku", "prodid", "aid"],
        *_ending("item product article", "no", "number", "key", "idx", "uuid"),
        *_ending(_MORE_THINGS, "id"),
        *["spotifytrackuri", "trackuri", "gmapid", "upc", "ean", "gtin", "barcode"],
        *_ending("item product movie sku track", "s", "ids", "idlist", "list", "idseq", "seq"),
        *["itemsequence", "itemhistory", "history"],
    ],
    "time": [
        *["timestamp", "datetime", "eventtimestamp", "eventtime", "unixreviewtime", "ts"],
        *["invoicedate", "eventdate", "orderdate", "date", "time", "createdat", "tdat", "day"],
        *["timestamps", "times", "utctimestamp", "unixtime", "timems", "uts", "step"],
    ],
    "offset": ["timeframe", "time", "eventtime", "ordertime", "hour"],
    "event": [
        *["eventtype", "event", "eventname", "action", "behavior", "behaviortype", "type"],
        *_ending("action behaviour feedback interaction activity", "type", ""),
        "btag",
    ],
    "label": ["label", "click", "clicked", "isclick", "isclicked", "clk", "clicks", "target"],
    "rating": ["rating", "stars", "overall", "score", "bookrating"],
    "quantity": ["quantity", "qty", "units", "lineitemquantity"],
    "title": [
        *["title", "movietitle", "itemname", "productname", "itemtitle", "prodname"],
        *_ending(f"product lineitem movie {_THINGS} {_MORE_THINGS}", "title", "name"),
        *["mastermetadatatrackname", "itemdescription", "productdescription", "description"],
    ],
    "category": [
        *["categories", "category", "genres", "genre", "categoryname", "class"],
        *["productcategory", "itemcategory", "venuecategory", "categorycode", "maincategory"],
        *["producttypename", "producttype", "productcategoryname"],
    ],
}
# A table with only these names, as a program would make it, fits every model.
STANDARD = {"user": "user", "item": "item", "time": "time", "event": "type"}
TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Sum")  # in the id's cell of a last row
PLACEHOLDERS = (
    "0", "0.0", "-1", "-1.0", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil",
    "\\n", "unknown", "undefined", "guest", "anonymous", "(not set)",
    "00000000-0000-0000-0000-000000000000",
)  # fmt: skip
_EPOCH = re.compile(r"[1-9]\d{8,18}([.,]\d+)?")
_YEARS = 6 * FIRST_EPOCH, 25 * FIRST_EPOCH  # 1989 to 2049, where an unnamed number is an epoch


def bare(name: str) -> str:
    """A name without RecBole's type suffix."""
    return re.sub(r":(token|float)(_seq)?$", "", name.strip())


@lru_cache(4096)
def plain(name: str) -> str:
    """A name without case, punctuation or type suffix."""
    return re.sub(r"[\W_]", "", bare(name).casefold()) or name


def words(name: str) -> str:
    """A name in lower-case words: "user id" for userID."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def name_forms(name: str) -> list[str]:
    """The whole name and, if it is dotted, its endings."""
    parts = name.split(".")[-8:]
    return [plain(".".join(parts[start:])) for start in range(len(parts))]


def find_all(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The columns with these names, in the order of `wanted`. Shallow names come first."""
    ranks = {word: rank for rank, word in reversed(list(enumerate(map(plain, wanted))))}
    found = [
        (ranks[form], depth, place, name)
        for place, name in enumerate(names)
        for depth, form in enumerate(name_forms(name))
        if form in ranks
    ]
    return list(dict.fromkeys(entry[-1] for entry in sorted(found)))


def find(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    return next(iter(find_all(names, wanted)), None)


def find_ending(names: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """The column, if only one, whose last two words are a wanted name: hashed_user_id."""
    endings = {name: "".join(words(name).split()[-2:]) for name in names}
    found = [name for name, ending in endings.items() if ending in wanted]
    return found if len(found) == 1 else []


def find_given(names: Sequence[str], given: str) -> str | None:
    return given if given in names else find(names, [given])


def is_none(given: str | None, names: Sequence[str] = ()) -> bool:
    """Whether an option says that no column has the role."""
    return given is not None and given.casefold() == "none" and given not in names


def mostly(test: object, values: Sequence[str]) -> bool:
    """Whether nine in ten of some values pass a test or match a pattern."""
    check = getattr(test, "fullmatch", test)
    some = values[:: max(len(values) // 50, 1)]
    return bool(some) and sum(bool(check(value)) for value in some) >= 0.9 * len(some)  # type: ignore[operator]


def is_date(value: str) -> bool:
    if re.fullmatch(r"[-+]?[\d,]*\.?\d*(e[-+]?\d+)?", value, re.IGNORECASE):
        return False
    return any(_moment(value, order) is not None for order in ("day-first", "month-first"))


def is_epoch(value: str) -> bool:
    time = _moment(value.replace(",", "."), None) if _EPOCH.fullmatch(value) else None
    return time is not None and _YEARS[0] < time < _YEARS[1]


def looks_like_times(values: Sequence[str]) -> bool:
    return mostly(is_date, values) or mostly(is_epoch, values)


def _moment(value: str, order: object) -> int | None:
    try:
        return nanoseconds(value, order)  # type: ignore[arg-type]
    except ValueError:
        return None
