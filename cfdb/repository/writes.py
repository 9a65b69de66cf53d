"""Single writes. Triggers keep the caches, as they do for any other client."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cfdb.errors import InvalidInput
from cfdb.ranking.options import Id
from cfdb.repository.arguments import When, flag, identifier, limited_list, moment, number
from cfdb.repository.base import Base

if TYPE_CHECKING:
    import pandas as pd


def _rating_row(place: int, row: Any) -> tuple[Any, ...]:
    if getattr(row, "ndim", None) == 1:  # of a NumPy array
        row = list(row)
    if not isinstance(row, Sequence) or isinstance(row, str | bytes) or len(row) not in (3, 4):
        raise InvalidInput(f"Row {place} must be (user, item, rating) or (user, item, rating, at).")
    at = row[3] if len(row) == 4 else None
    return (
        identifier(row[0], f"The user of row {place}"),
        identifier(row[1], f"The item of row {place}"),
        number(row[2], f"The rating of row {place}"),
        None if at is None else moment(at, f"The time of row {place}"),
    )


class Writes(Base):
    def rate(self, user: Id, item: Id, rating: float, at: When = None) -> None:
        """Stores a rating. With `at`, it does not replace a later one. Unknown ids are created."""
        self._write("rate", {"user_id": user, "item_id": item, "rating": rating}, {"at": at})

    def rate_many(self, rows: "Iterable[Sequence[Any]] | pd.DataFrame") -> None:
        """Stores (user, item, rating) or (user, item, rating, at) rows, all or none."""
        given = limited_list(rows, "rows")
        if checked := [_rating_row(place, row) for place, row in enumerate(given, 1)]:
            names = "user_ids", "item_ids", "ratings", "times"
            self._write("rate_many", dict(zip(names, zip(*checked, strict=True), strict=True)))

    def unrate(self, user: Id, item: Id) -> bool:
        """Removes a rating, and says whether there was one."""
        return bool(self._write("unrate", {"user_id": user, "item_id": item}))

    def record(self, user: Id, item: Id, count: float = 1, at: When = None) -> None:
        """Adds to the pair's count of plays, views or purchases. Needs implicit feedback."""
        self._write("record", {"user_id": user, "item_id": item, "count": count}, {"at": at})

    def dismiss(self, user: Id, item: Id) -> None:
        """Never offers the item to this user again. It is not a rating."""
        self._write("dismiss", {"user_id": user, "item_id": item})

    def put_item(
        self,
        item: Id,
        title: str | None = None,
        tags: Iterable[str] | None = None,
        available: bool | None = None,
        weight: float | None = None,
        created_at: When = None,
        description: str | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds an item or changes it. Fields not given keep their value. `weight` is no boost: it
        only says how much agreeing on this item counts under similarity="agreement". To move items
        up a list, give it `boost` or `pin`."""
        fields = {"title": title, "tags": tags, "available": available, "weight": weight}
        more = {"created_at": created_at, "description": description, "attributes": attributes}
        self._write("put_item", {"item_id": item}, fields | more)

    def delete_item(self, item: Id) -> None:
        """Deletes an item, with its ratings and events."""
        self._write("delete_item", {"item_id": item})

    def forget(self, user: Id) -> dict[str, int | None]:
        """Erases a person. Outside a caller's transaction, no row names them on return; inside
        one, they are served to no one from its commit, and the caches follow. Returns how many
        rows of each followed table name them, which the application must delete."""
        self._write("forget", {"user_id": user})
        with self._link() as link:
            if link.outside_transaction:
                with link.transaction():
                    link.run("SELECT cfdb._finish_forgetting()")
        return self.followed_rows(user)

    def followed_rows(self, user: Id) -> dict[str, int | None]:
        """How many rows of each followed table name the user. None where one cannot be read."""
        return dict(self._call("followed_rows", {"user_id": user}))

    def merge_users(self, source: Id, into: Id) -> None:
        """Joins an anonymous id to an account. Of two ratings the later stands; counts add up."""
        self._write("merge_users", {"source": source, "into": into})

    def merge_items(self, source: Id, into: Id) -> None:
        """Joins two ids of one product, by the same rule. The old id stays as an alias."""
        self._write("merge_items", {"source": source, "into": into})

    def trust(self, user: Id, trusted: bool | None = True) -> None:
        """True always counts the user, False never does, None leaves it to the shilling defense."""
        verdict = None if trusted is None else flag(trusted, "trusted")
        with self._link() as link:
            link.write("cfdb.trust(%s::text, %s)", [identifier(user, "user_id"), verdict])
