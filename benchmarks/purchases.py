"""Whether the shilling defense wrongs real customers, as a shop's history grows.

    python -m benchmarks.purchases [SET...]

Each set is SET.parquet in CFDB_DATA, with a row per order line: user_id, item_id, at and quantity.
The ids of customers without an account start with "guest".
"""

import sys

from benchmarks import datasets
from benchmarks.harness import scratch

PREFIXES = (50_000, 100_000, 200_000, 240_000, 300_000, None)


def run(name):
    lines = datasets.purchase_lines(name)
    for size in PREFIXES:
        prefix = lines[:size]
        counts = prefix.groupby(["user_id", "item_id"], as_index=False)["quantity"].sum()
        with scratch("purchases") as rec:
            rec.configure(feedback="implicit")
            rec.load(counts.rename(columns={"quantity": "rating"}), build=False)
            rec.build(learn=False)
            accused, set_aside = len(rec.suspects()), rec.status().set_aside
        verdict = "MISSED" if accused or set_aside else "met"
        print(f"{name}, {len(prefix):,} lines: {accused} accused, {set_aside} set aside, {verdict}")


if __name__ == "__main__":
    for each in sys.argv[1:] or datasets.PURCHASES:
        run(each)
