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
    "iid|sku|asin|isbn|stockcode|contentid",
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
    r"^(basket|session|order|invoice)$|"
    r"\b(release|publish|publication|birth|dob|sign ?up|join|regist)"
)

RATING_ROLES: Roles = {"user": USER, "item": [*ITEM, "title"], "rating": RATING + COUNT, "at": AT}
COUNT_ROLES: Roles = {**RATING_ROLES, "rating": COUNT + RATING}
ITEM_ROLES: Roles = {
    "item": [ITEM[0], "id", *ITEM[1:], "(variant|product|item)sku", "handle"],
    "title": TITLE,
    "tags": [
        "tags",
        "tag|genres?",
        "(product)?(categories|category)|producttype|class|labels|keywords",
    ],
    "available": ["available", "isavailable|instock|(is)?active"],
    "weight": ["weight"],
    "created_at": ["createdat", "created|addedat|dateadded"],
    "description": [
        "description",
        "(product|item|long)description|bodyhtml",
        "overview|synopsis|summary|shortdescription",
    ],
    "attributes": ["attributes"],
}
# The columns of a shop's export that become attributes unasked, and the name that each gets.
ATTRIBUTES: Roles = {
    "brand": ["brands?", "vendor", "manufacturer"],
    "price": ["price", "(variant|unit|regular|retail)price"],
    "color": ["colou?r"],
    "size": ["size"],
    "material": ["material"],
}

EVENT_COLUMNS = ["user_id", "item_id", "kind", "value", "happened_at", "basket_id", "event_id"]
ORDER = "(order|invoice|(ecommerce)?transaction|receipt|purchase)(id|no|number|name)|order|invoice"
BASKET = "basket(id)?"
QUANTITY = "(lineitem|items?|product|order)?(quantity|qty)(ordered|purchased|refund)?|units"
_SESSION = "(user|ga)?session(id)?|visitid"
EVENT_ROLES: Roles = {
    "user": [
        *USER,
        "customeruser(id)?|(household|shopper)(id|key)?",
        "userpseudoid|(anonymous|distinct|cookie|device)id|fullvisitorid",
        "(customer|user|buyer)?email(address)?",
        "billingemail(address)?|emailbilling",
        _SESSION,
    ],
    # In an order export, `item_id` and `Item #` may number the lines.
    "item": [
        "(items)?itemid|productid",
        ITEM[1],
        "(lineitem|item|product|variant)?sku(id)?",
        *ITEM[2:],
        "(lineitem|item|product)name",
    ],
    "kind": [
        "kind",
        "event(type|name|kind)",
        "(event|action|behaviou?r|interaction|activity)(type)?",
    ],
    "value": [QUANTITY, "(event)?value", COUNT[0]],
    "at": [
        "happenedat|occurredat",
        "event(timestamp|time|datetime)",
        AT[1],
        "(order|invoice|purchase)(date|time|datetime)|createdat|datecreated",
        *AT[2:],
    ],
    "basket": [BASKET, "(order|invoice)id", "ordernumber", ORDER, "cartid", _SESSION],
    "event_id": ["eventid", "eventuuid|messageid|insertid"],
}
SIGNS_OF_ORDERS = ["lineitemquantity|(order|invoice|purchase)date|(ordered|purchased)at"]
SIGNS_OF_WOOCOMMERCE = [".*billing.*|customeruser(id)?|orderstatus|productqty"]
ORDER_STATUS = ["(order|financial|payment|post)?status|cancell?edat"]
_KINDS = {
    "view": "view(s|ed)?|i?pv|(page|item|product|detail|detailpage)view(ed)?|"
    "view(ed)?(item|product|content)|detail",
    "click": "click(s|ed)?|clk|selectitem|(item|product)click(ed)?",
    "cart": "carts?|(product)?add(ed)?to(cart|basket|bag)|addcart|cartadd|productadded",
    "like": "liked?|fav|favou?rited?|(product)?(add(ed)?to)?(wishlist|favou?rites)|thumbsup",
    "purchase": "purchase[sd]?|buy|bought|transaction|order(s|ed)?|sale|ordercompleted|"
    "(placed|completed)order|orderedproduct|productpurchased",
    "dislike": "disliked?|thumbsdown",
    "return": "return(s|ed)?|(order)?refund(ed)?",
}


def usual_kind(name: str) -> str | None:
    """The built-in kind that logs call so."""
    return next((kind for kind, pattern in _KINDS.items() if is_among(name, [pattern])), None)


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
