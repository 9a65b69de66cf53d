"""What people call the columns. Each role lists patterns for plain names, the most telling first."""

import re
from collections.abc import Mapping, Sequence

Patterns = Sequence[str]
Roles = Mapping[str, Patterns]


def _id_patterns(noun: str, synonyms: str, others: str) -> list[str]:
    keys = f"({noun}|{synonyms})(key|no|number|code|uuid|idx)"
    return [f"{noun}id", f"({synonyms})id", noun, synonyms, others, keys]


USER = _id_patterns(
    "user",
    "customer|reviewer|member|visitor|client|account|person|profile|buyer|reader|viewer|listener|"
    "player|rater|critic",
    "uid|username",
)
ITEM = _id_patterns(
    "item",
    "movie|product|book|artist|song|track|film|game|article|anime|recipe|business|video|show|joke",
    "iid|sku|asin|isbn|stockcode",
)
TITLE = ["title", "name", "(movie|book|product)title|(product|item|artist)name"]
RATING = [
    "rating",
    "ratings|score|stars|overall|rate|grade|vote|(book|user|star)rating",
    "liked?|value|preference",
]
COUNT = [
    "(play|listen|view)?count|counts|plays|listens|views|clicks|purchases|quantity|qty|interactions",
    "weight",
    "(hours|minutes)(played|watched)?|playtime|watchtime",
]
AT = [
    "ratedat",
    "timestamp|datetime|at|ts|(unixreview|unix|event)time",
    "time|(rating|review|order|invoice)?date|(ordered|purchased|played|viewed)at",
    "updatedat",
    "createdat",
    "(event|transaction|visit|click|rated|rating|review|order|purchase|watch|view)(e?d)?"
    "(at|on|ts|date|timestamp)|date(rated|watched|read)",
]
# Columns that are not about the rating or the purchase, whatever their cells look like.
_BESIDE_THE_POINT = (
    r"id$|\b(no|number|key|code|idx|index|unnamed|zip|age|year|price|cost)$|"
    r"\b(release|publish|publication|birth|dob|sign ?up|join|regist)"
)

RATING_ROLES: Roles = {"user": USER, "item": [*ITEM, "title"], "rating": RATING + COUNT, "at": AT}
COUNT_ROLES: Roles = {**RATING_ROLES, "rating": COUNT + RATING}
ITEM_ROLES: Roles = {
    "item": [ITEM[0], "id", *ITEM[1:]],
    "title": TITLE,
    "tags": ["tags", "tag|genres?", "categories|category|class|labels|keywords"],
    "available": ["available", "isavailable|instock|(is)?active"],
    "weight": ["weight"],
    "created_at": ["createdat", "created|addedat|dateadded"],
}


def plain(name: str) -> str:
    """`User ID`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def is_among(name: str, patterns: Patterns) -> bool:
    return bool(re.fullmatch("|".join(patterns), plain(name)))


def ranked(names: Sequence[str], patterns: Patterns) -> list[tuple[int, int]]:
    """The rank of the pattern and the position of each name that fits one, the best first."""
    return sorted(
        (next(rank for rank, pattern in enumerate(patterns) if is_among(name, [pattern])), at)
        for at, name in enumerate(names)
        if is_among(name, patterns)
    )


def is_beside_the_point(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_|:.*", " ", name).lower().strip()
    return not words or bool(re.search(_BESIDE_THE_POINT, words))
