import subprocess
from pathlib import Path

from fastapi.testclient import TestClient

from cfdb import embedded
from examples import shop


def test_the_fastapi_shop(cfdb_url, monkeypatch, sql):
    monkeypatch.setenv("CFDB_URL", cfdb_url)
    with TestClient(shop.app) as client:

        def order(customer, product, stars):
            new = {"customer_id": customer, "product_id": product, "stars": stars}
            return client.post("/orders", json=new).status_code

        def offered(customer):
            return [
                row["name"] for row in client.get(f"/customers/{customer}/recommendations").json()
            ]

        sql("INSERT INTO products VALUES (1, 'Tent', 9), (2, 'Stove', 9), (3, 'Canoe', 2)")
        assert {order(*new) for new in [(1, 1, 5), (1, 2, 5), (2, 3, 2), (3, 1, 5)]} == {201}
        assert offered(3) == ["Stove", "Canoe"]
        assert order(4, 3, 4) == 201
        assert offered(3) == ["Stove"]
        assert [order(3, 3, 5), order(3, 2, 11), order(3, 99, 5)] == [409, 422, 404]
    orders = sql("SELECT customer_id::text, product_id::text FROM orders")
    assert len(orders) == 5
    assert set(orders) == set(sql("SELECT user_id, item_id FROM cfdb.ratings"))


def test_the_psql_script(cfdb_url):
    script = Path(shop.__file__).with_suffix(".sql")
    arguments = [embedded.program("psql"), "-XAtq", "-d", cfdb_url, "-f", script]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert len(lines) == 3
    assert lines[0].startswith("1|Solaris|")
