"""The server's memory for one connection that uses many schemas, as with a schema for each tenant."""

from contextlib import ExitStack

from benchmarks import synthetic
from benchmarks.harness import connect, scratch
from cfdb import Recommender

SCHEMAS, CALLS = 50, 10
MEMORY = "SELECT sum(total_bytes)::float8 / 1e6 FROM pg_backend_memory_contexts"


def read(rec, number):
    rec.recommend(f"u{number}")


def read_and_track(rec, number):
    rec.track(f"u{number}", f"i{number}")
    read(rec, number)


def read_predict_and_rate(rec, number):
    rec.rate(f"u{number}", f"i{number}", 4)
    rec.predict(f"u{number}", "i0")
    read(rec, number)


def run():
    ratings = synthetic.generate(200, 300, 5000, 0)
    with ExitStack() as stack:
        schemas = []
        for number in range(SCHEMAS):
            rec = stack.enter_context(scratch(f"tenant_{number}"))
            rec.load(ratings)
            rec.close()
            schemas.append(rec.schema)
        for use in (read, read_predict_and_rate, read_and_track):
            with connect() as connection:
                for schema in schemas:
                    for number in range(CALLS):
                        use(Recommender(connection, schema), number)
                print(
                    f"{use.__name__}: {connection.execute(MEMORY).fetchone()[0]:.0f} MB", flush=True
                )


if __name__ == "__main__":
    run()
