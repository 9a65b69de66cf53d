"""The public tables, for ORM queries and joins.

They are declared in the schema `cfdb`. For another schema, give the engine or session
`execution_options(schema_translate_map={"cfdb": "other"})`.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, CheckConstraint, Double, Identity, Index, Text, func, text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from cfdb.limits import FIRST_TIME, LAST_TIME, MAX_ID_BYTES, MAX_RATING
from cfdb.schema.columns import Holds, Id, Moment, metadata

_FEEDBACK = {"info": {"holds": Holds.feedback}}
_UPKEPT = {"info": {"holds": Holds.upkept}}


def _usable_id(column: str) -> CheckConstraint:
    return CheckConstraint(
        f"octet_length({column}) BETWEEN 1 AND {MAX_ID_BYTES}", name=f"{column}_has_usable_length"
    )


def _possible_time(column: str) -> CheckConstraint:
    return CheckConstraint(
        f"{column} BETWEEN '{FIRST_TIME}' AND '{LAST_TIME}'", name=f"{column}_is_possible"
    )


class Base(DeclarativeBase):
    metadata = metadata


class User(Base):
    __tablename__ = "users"
    __table_args__ = (_usable_id("user_id"), _possible_time("created_at"), _UPKEPT)

    user_id: Mapped[str] = mapped_column(Id, primary_key=True)
    trusted: Mapped[bool | None]
    created_at: Mapped[datetime] = mapped_column(Moment, server_default=func.now())


class Item(Base):
    __tablename__ = "items"
    __table_args__ = (
        _usable_id("item_id"),
        _possible_time("created_at"),
        CheckConstraint(f"weight BETWEEN 0 AND {MAX_RATING:.0f}", name="weight_is_usable"),
        CheckConstraint("jsonb_typeof(attributes) = 'object'", name="attributes_are_an_object"),
        Index("items_by_age", text("created_at DESC"), "item_id"),
        _UPKEPT,
    )

    item_id: Mapped[str] = mapped_column(Id, primary_key=True)
    title: Mapped[str | None] = mapped_column(Text)
    tags: Mapped[list[str]] = mapped_column(ARRAY(Text), server_default="{}")
    available: Mapped[bool] = mapped_column(server_default=text("true"))
    # Only for the similarity "agreement". To move items up a list, use its option `boost`.
    weight: Mapped[float] = mapped_column(Double, server_default=text("1"))
    created_at: Mapped[datetime] = mapped_column(Moment, server_default=func.now())
    description: Mapped[str | None] = mapped_column(Text)
    attributes: Mapped[dict[str, Any]] = mapped_column(JSONB, server_default="{}")


class Rating(Base):
    """There are no foreign keys: triggers check and create the ids, and cascade the deletes."""

    __tablename__ = "ratings"
    __table_args__ = (
        CheckConstraint(f"abs(rating) <= {MAX_RATING:.0f}", name="rating_is_finite"),
        _possible_time("rated_at"),
        Index("ratings_by_item", "item_id", "user_id", postgresql_include=["rating"]),
        Index("ratings_by_time", "rated_at"),
        _FEEDBACK,
    )

    user_id: Mapped[str] = mapped_column(Id, primary_key=True)
    item_id: Mapped[str] = mapped_column(Id, primary_key=True)
    rating: Mapped[float] = mapped_column(Double)
    rated_at: Mapped[datetime] = mapped_column(Moment, server_default=func.now())

    user: Mapped[User | None] = relationship(
        primaryjoin="foreign(Rating.user_id) == User.user_id", viewonly=True
    )
    item: Mapped[Item | None] = relationship(
        primaryjoin="foreign(Rating.item_id) == Item.item_id", viewonly=True
    )


class Event(Base):
    """`seq` is the order of arrival, and what the ORM knows a row by. No index holds it alone."""

    __tablename__ = "events"
    __table_args__ = (
        Index("events_by_user", "user_id", "happened_at", "seq"),
        Index("events_by_item", "item_id", "user_id", "kind"),
        Index("events_by_time", "happened_at"),
        Index(
            "events_by_id", "event_id", unique=True, postgresql_where=text("event_id IS NOT NULL")
        ),
        _FEEDBACK,
    )
    __mapper_args__ = {"primary_key": ["item_id", "seq"], "eager_defaults": True}  # noqa: RUF012

    user_id: Mapped[str | None] = mapped_column(Id)
    item_id: Mapped[str] = mapped_column(Id)
    kind: Mapped[str] = mapped_column(Id, server_default="view")
    value: Mapped[float] = mapped_column(Double, server_default=text("1"))
    happened_at: Mapped[datetime] = mapped_column(Moment, server_default=func.now())
    basket_id: Mapped[str | None] = mapped_column(Id)
    event_id: Mapped[str | None] = mapped_column(Id)
    seq: Mapped[int] = mapped_column(BigInteger, Identity())
    first_user_hash: Mapped[bytes | None]


class Kind(Base):
    __tablename__ = "kinds"
    __table_args__ = (
        _usable_id("kind"),
        CheckConstraint("abs(weight) <= 1e6", name="weight_is_finite"),
        _UPKEPT,
    )

    kind: Mapped[str] = mapped_column(Id, primary_key=True)
    weight: Mapped[float] = mapped_column(Double, server_default=text("1"))
    hides: Mapped[bool] = mapped_column(server_default=text("false"))


class Dismissal(Base):
    __tablename__ = "dismissals"
    __table_args__ = (Index("dismissals_by_item", "item_id"), _FEEDBACK)

    user_id: Mapped[str] = mapped_column(Id, primary_key=True)
    item_id: Mapped[str] = mapped_column(Id, primary_key=True)


class ItemAlias(Base):
    __tablename__ = "item_aliases"
    __table_args__ = (Index("item_aliases_by_item", "item_id"), _UPKEPT)

    alias: Mapped[str] = mapped_column(Id, primary_key=True)
    item_id: Mapped[str] = mapped_column(Id)
