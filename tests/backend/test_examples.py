import subprocess
from pathlib import Path

from fastapi.testclient import TestClient

from cfdb import embedded
from examples import shop

PRODUCTS = """INSERT INTO products VALUES
    (1, 'Ridge tent', 'tents', 'Alp', 200, 99), (2, 'Dome tent', 'tents', 'Alp', 150, 99),
    (3, 'Pegs', 'spares', 'Alp', 5, 7), (4, 'Sleeping bag', 'bedding', 'Nod', 80, 99),
    (5, 'Kettle', 'kitchen', 'Brew', 25, 99), (6, 'Tea', 'food', 'Brew', 3, 99)"""
TENT, PEGS, BAG, KETTLE, TEA = 1, 3, 4, 5, 6


def test_the_fastapi_shop(cfdb_url, monkeypatch, sql, rec):
    monkeypatch.setenv("CFDB_URL", cfdb_url)
    with TestClient(shop.app) as client:

        def order(customer, *products, quantity=1):
            checkout = {"customer_id": customer, "quantities": dict.fromkeys(products, quantity)}
            return client.post("/orders", json=checkout).status_code

        def names(path):
            return [card["name"] for card in client.get(path).json()]

        sql(PRODUCTS)
        assert names("/") == []
        campers = [(customer, TENT, PEGS, BAG) for customer in (1, 2, 3, 4, None, None)]
        brewers = [(5, KETTLE, TEA), *[(customer, TEA) for customer in (5, 5, 5, 6)]]
        assert {order(*each) for each in [*campers, *brewers, (7, TENT)]} == {201}
        rec.build()

        assert names("/")[:3] == ["Ridge tent", "Pegs", "Sleeping bag"]
        reasons = {card["name"]: card["because"] for card in client.get("/?customer_id=7").json()}
        assert reasons["Pegs"] == "Ridge tent" and "Ridge tent" not in reasons
        assert len(reasons.keys() & {"Ridge tent", "Dome tent", "Pegs"}) == 2
        similar = client.get("/products/2?customer_id=8").json()["similar"]
        assert similar[0]["name"] == "Ridge tent"
        assert sql("SELECT item_id, kind FROM cfdb.events WHERE user_id = '8'") == [("2", "view")]
        extras = names(f"/cart?product={TENT}")
        assert extras[0] == "Pegs" and "Sleeping bag" not in extras
        assert names("/customers/5/buy-again") == ["Tea", "Kettle"]

        refused = (
            order(9, TENT, PEGS, quantity=2),
            order(9, 99),
            order(9),
            order(9, TEA, quantity=0),
        )
        assert refused == (409, 404, 422, 422)
        assert names("/customers/9/buy-again") == []
        assert order(9, TENT, PEGS) == 201  # the last pegs
        assert names("/customers/9/buy-again") == ["Ridge tent"]
        assert "Pegs" not in names(f"/cart?product={TENT}")
        assert client.get("/products/99").status_code == 404
    with TestClient(shop.app):  # A restart counts nothing twice.
        purchases = sql("SELECT count(*) FROM cfdb.events WHERE kind = 'purchase'")
        assert purchases == sql("SELECT count(*) FROM order_lines")


def test_the_psql_script(cfdb_url):
    script = Path(shop.__file__).with_suffix(".sql")
    arguments = [embedded.program("psql"), "-XAtq", "-d", cfdb_url, "-f", script]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert len(lines) == 3
    assert lines[0].startswith("1|Solaris|")
