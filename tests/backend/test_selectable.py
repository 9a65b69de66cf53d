import pytest
from sqlalchemy import select, true
from sqlalchemy.orm import Session

from cfdb import InvalidInput, Item, Recommender, User, recommended


def test_it_joins_to_models_with_every_option(films, engine):
    for item in ("heat", "solaris", "dune"):
        films.put_item(item, tags=["o'clock"])
    every = {"method": "user", "rank_by": "rating", "k": 2, "include_seen": True, "offset": 1}
    every |= {"tags": ["o'clock"], "among": ["heat", "dune", "solaris", 7], "exclude": []}
    every |= {"freshness": 0, "diversity": 0}
    with Session(engine) as session:
        for user, options in [("ada", {}), ("cy", {}), (7, {}), ("x'); --%s", {}), ("ada", every)]:
            best = recommended(user, 3, **options)
            query = select(Item, best.c.score).join(best, best.c.item_id == Item.item_id)
            found = [(i.item_id, s) for i, s in session.execute(query.order_by(best.c.rank))]
            assert found == [row[:2] for row in films.recommend(user, 3, **options)] != []
            assert f"'{user}" not in str(query)


def test_the_user_may_be_a_column(films, engine):
    best = recommended(User.user_id, 1)
    with Session(engine) as session:
        found = session.execute(select(User.user_id, best.c.item_id).join(best, true())).all()
    assert dict(found) == {u: films.recommend(u, 1)[0].item_id for u in ("ada", "bob", "cy", "di")}


def test_each_schema_gives_its_own_answer(rec, engine):
    other = Recommender(engine, "My: shop")
    other.migrate()
    other.rate("ada", "heat", 5)
    rec.rate("ada", "dune", 5)
    with engine.connect() as connection:
        for schema, item in [("cfdb", "dune"), ("My: shop", "heat")]:
            assert connection.scalar(select(recommended("bob", schema=schema).c.item_id)) == item


def test_a_schema_translate_map_chooses_the_tenant(rec, engine):
    tenants = {"cfdb": "dune", "Tenant: b": "heat", None: "alien"}
    for schema, item in tenants.items():
        mapped = engine.execution_options(schema_translate_map={"cfdb": schema})
        Recommender(mapped).migrate()
        Recommender(mapped).rate("ada", item, 5)
    query = select(recommended("bob").c.item_id)
    for schema, item in tenants.items():
        options = {"schema_translate_map": {"cfdb": schema}}
        with Session(engine.execution_options(**options)) as session, engine.connect() as plain:
            assert session.scalars(query).all() == [item]
            assert plain.scalars(query, execution_options=options).all() == [item]
            for target in (session, plain.execution_options(**options)):
                assert [row.item_id for row in Recommender(target).recommend("bob")] == [item]
    assert rec.status().ratings == 1


@pytest.mark.parametrize("bad", [{"colour": 1}, {"n": "3"}, {"tags": "one"}, {"schema": 'a"b'}])
def test_bad_arguments_are_refused_before_any_query(bad):
    with pytest.raises(InvalidInput, match=next(iter(bad))):
        recommended("ada", **bad)
