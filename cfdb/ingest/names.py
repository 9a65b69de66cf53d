"""What people call the columns. Each role lists groups of names, the most telling group first."""

import re
from collections.abc import Mapping, Sequence

Groups = Sequence[Sequence[str]]
Roles = Mapping[str, Groups]


def _groups(*groups: str) -> list[list[str]]:
    return [group.split() for group in groups]


def _id_groups(noun: str, synonyms: str, others: str) -> list[list[str]]:
    words = synonyms.split()
    return [[f"{noun}id"], [f"{word}id" for word in words], [noun], words, others.split()]


USER = _id_groups(
    "user",
    "customer reviewer member visitor client account person profile buyer reader viewer listener "
    "player rater critic",
    "uid username",
)
ITEM = _id_groups(
    "item",
    "movie product book artist song track film game article anime recipe business video show joke",
    "iid sku asin isbn stockcode",
)
TITLE = _groups(
    "title", "name", "movietitle booktitle producttitle productname itemname artistname"
)
RATING = _groups(
    "rating",
    "ratings score stars overall rate grade vote bookrating userrating starrating",
    "liked like value preference",
)
COUNT = _groups(
    "count counts plays playcount listens listencount views viewcount clicks purchases quantity "
    "qty interactions",
    "weight",
)
_AT = _groups(
    "ratedat",
    "timestamp datetime at ts unixreviewtime unixtime eventtime",
    "time date ratingdate reviewdate orderdate invoicedate orderedat purchasedat playedat viewedat",
    "updatedat",
    "createdat",
)

RATING_ROLES: Roles = {"user": USER, "item": ITEM + TITLE[:1], "rating": RATING + COUNT, "at": _AT}
COUNT_ROLES: Roles = {**RATING_ROLES, "rating": COUNT + RATING}
ITEM_ROLES: Roles = {
    "item": [ITEM[0], ["id"], *ITEM[1:]],
    "title": TITLE,
    "tags": _groups("tags", "tag genres genre", "categories category class labels keywords"),
    "available": _groups("available", "isavailable instock active isactive"),
    "weight": _groups("weight"),
    "created_at": _groups("createdat", "created addedat dateadded"),
}


def plain(name: str) -> str:
    """`User ID`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def is_among(name: str, groups: Groups) -> bool:
    return any(plain(name) in group for group in groups)
