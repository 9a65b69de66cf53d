"""A FastAPI shop whose orders feed its recommendations.

CFDB_URL=postgresql://app@localhost/shop uvicorn examples.shop:app
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy import BigInteger, ForeignKey, cast, make_url, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from cfdb import AsyncRecommender, InvalidInput, recommended


class Model(DeclarativeBase):
    pass


class Product(Model):
    __tablename__ = "products"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    stock: Mapped[int]


class Order(Model):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int]
    product_id: Mapped[int] = mapped_column(ForeignKey(Product.id))


class NewOrder(BaseModel):
    customer_id: int
    product_id: int
    stars: float


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    url = make_url(os.environ["CFDB_URL"]).set(drivername="postgresql+psycopg")
    engine = app.state.engine = create_async_engine(url)
    async with engine.begin() as connection:
        await connection.run_sync(Model.metadata.create_all)
    recommender = AsyncRecommender(engine)
    await recommender.migrate()
    await recommender.configure(scale=(1, 5))
    yield
    await engine.dispose()


async def open_session(request: Request) -> AsyncIterator[AsyncSession]:
    async with AsyncSession(request.app.state.engine, expire_on_commit=False) as session:
        yield session


Session = Annotated[AsyncSession, Depends(open_session)]
app = FastAPI(lifespan=lifespan)


@app.exception_handler(InvalidInput)
async def refuse(request: Request, error: InvalidInput) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


@app.post("/orders", status_code=201)
async def place_order(new: NewOrder, session: Session) -> dict[str, int]:
    """The order, the stock and the rating commit together or not at all."""
    async with session.begin():
        product = await session.get(Product, new.product_id, with_for_update=True)
        if product is None:
            raise HTTPException(404, "No such product")
        order = Order(customer_id=new.customer_id, product_id=product.id)
        session.add(order)
        recommender = AsyncRecommender(session)
        await recommender.rate(new.customer_id, product.id, new.stars)
        if product.stock == 0:
            raise HTTPException(409, "Sold out")
        product.stock -= 1
        if product.stock == 0:
            await recommender.put_item(product.id, available=False)
    return {"id": order.id}


@app.get("/customers/{customer_id}/recommendations")
async def recommendations(customer_id: int, session: Session) -> list[dict[str, int | str]]:
    """One query ranks the products and fetches them."""
    best = recommended(customer_id, 5)
    query = select(Product).join(best, Product.id == cast(best.c.item_id, BigInteger))
    products = await session.scalars(query.order_by(best.c.rank))
    return [{"id": product.id, "name": product.name} for product in products]
