"""A FastAPI shop with four lists, all fed by its own tables. See docs/shop.md.

    CFDB_URL=postgresql://app@localhost/shop uvicorn examples.shop:app

It takes the customer's id on trust, where a real shop would read it from the login.
"""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, PositiveInt
from sqlalchemy import BigInteger, DateTime, ForeignKey, cast, func, make_url, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from cfdb import AsyncRecommender, InvalidInput, recommended


class Model(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Product(Model):
    __tablename__ = "products"

    name: Mapped[str]
    category: Mapped[str]
    brand: Mapped[str]
    price: Mapped[Decimal]
    stock: Mapped[int]


class OrderLine(Model):
    __tablename__ = "order_lines"

    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"), index=True)
    product_id: Mapped[int] = mapped_column(ForeignKey("products.id"))
    quantity: Mapped[int]


class Order(Model):
    __tablename__ = "orders"

    customer_id: Mapped[int | None]  # None for a guest
    placed_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), server_default=func.now())
    lines: Mapped[list[OrderLine]] = relationship()


class Checkout(BaseModel):
    customer_id: int | None = None
    quantities: dict[int, PositiveInt] = Field(min_length=1)  # by product


async def follow_the_shop(rec: AsyncRecommender) -> None:
    """Needed once. From then on, cfdb sees whatever any program commits to these tables."""
    await rec.migrate()
    await rec.follow_items(
        Product, item="id", title="name", tags="category", attributes=["brand", "price"], available="stock"
    )  # fmt: skip
    await rec.follow(
        OrderLine, via=Order, kind="purchase", user="customer_id", item="product_id",
        value="quantity", basket="order_id", at="placed_at",
    )  # fmt: skip


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    url = make_url(os.environ["CFDB_URL"]).set(drivername="postgresql+psycopg")
    engine = app.state.engine = create_async_engine(url)
    async with engine.begin() as connection:
        await connection.run_sync(Model.metadata.create_all)
    await follow_the_shop(AsyncRecommender(engine))
    yield
    await engine.dispose()


async def open_session(request: Request) -> AsyncIterator[AsyncSession]:
    async with AsyncSession(request.app.state.engine, expire_on_commit=False) as session:
        yield session


Session = Annotated[AsyncSession, Depends(open_session)]
Card = dict[str, Any]
app = FastAPI(lifespan=lifespan)


@app.exception_handler(InvalidInput)
async def refuse(request: Request, error: InvalidInput) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


def card(product: Product) -> Card:
    return {"id": product.id, "name": product.name, "price": product.price}


async def cards(session: AsyncSession, rows: Sequence[Sequence[Any]]) -> list[Card]:
    """The products of one of cfdb's lists, in its order."""
    ids = [int(row[0]) for row in rows]
    found = await session.scalars(select(Product).where(Product.id.in_(ids)))
    return sorted(map(card, found), key=lambda each: ids.index(each["id"]))


@app.get("/")
async def home(session: Session, customer_id: int | None = None) -> list[Card]:
    """Bestsellers for a guest. For a customer, one query ranks the products and fetches them."""
    rec = AsyncRecommender(session)
    if customer_id is None:
        return await cards(session, await rec.trending(6, kind="purchase", days=30))
    best = recommended(customer_id, 6, max_per={"brand": 2}, boost={"clearance": 2})
    query = select(Product).join(best, Product.id == cast(best.c.item_id, BigInteger))
    products = (await session.scalars(query.order_by(best.c.rank))).all()
    reasons = await rec.because(customer_id, [product.id for product in products])
    known = await cards(session, [[item] for item in reasons.values() if item])
    names = {str(each["id"]): each["name"] for each in known}
    return [card(each) | {"because": names.get(reasons[str(each.id)] or "")} for each in products]


@app.get("/products/{product_id}")
async def product_page(product_id: int, session: Session, customer_id: int | None = None) -> Card:
    rec = AsyncRecommender(session)
    async with session.begin():
        product = await session.get(Product, product_id)
        if product is None:
            raise HTTPException(404, "No such product")
        if customer_id is not None:
            await rec.track(customer_id, product_id)
        similar = await cards(session, await rec.similar_items(product_id, 4))
    return card(product) | {"similar": similar}


@app.get("/cart")
async def cart(product: Annotated[list[int], Query()], session: Session) -> list[Card]:
    """Cheap extras for what is in the cart."""
    extras = await AsyncRecommender(session).bought_together(product, 3, where="$.price <= 30")
    return await cards(session, extras)


@app.get("/customers/{customer_id}/buy-again")
async def buy_again(customer_id: int, session: Session) -> list[Card]:
    return await cards(session, await AsyncRecommender(session).buy_again(customer_id, 6))


@app.post("/orders", status_code=201)
async def place_order(checkout: Checkout, session: Session) -> dict[str, int]:
    """Has no call of cfdb, which follows the order and the stock."""
    async with session.begin():
        order = Order(customer_id=checkout.customer_id, lines=[])
        for product_id, quantity in sorted(checkout.quantities.items()):
            product = await session.get(Product, product_id, with_for_update=True)
            if product is None:
                raise HTTPException(404, "No such product")
            if product.stock < quantity:
                raise HTTPException(409, f"Too few of {product.name} are left")
            product.stock -= quantity
            order.lines.append(OrderLine(product_id=product_id, quantity=quantity))
        session.add(order)
    return {"id": order.id}
