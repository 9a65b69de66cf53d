"""Random writes of every kind, against a plain dictionary and the dense reference."""

import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.writes import truth

EXAMPLES, STEPS = 3, 30
AMPLE = 1e8
USERS = st.sampled_from([f"u{n}" for n in range(10)])
ITEMS = st.sampled_from([f"i{n}" for n in range(7)])
RATINGS = st.sampled_from([5, 4, 1, 0, 0.1])
ROWS = st.lists(st.tuples(USERS, ITEMS, RATINGS), min_size=1, max_size=8)
UPSERT = """
    INSERT INTO cfdb.ratings VALUES (%s, %s, %s, %s) ON CONFLICT (user_id, item_id)
    DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at"""


class Writes(RuleBasedStateMachine):
    def __init__(self, rec, sql):
        super().__init__()
        self.rec, self.sql = rec, sql
        self.implicit = rec.settings()["feedback"] == "implicit"
        self.ratings, self.aliases, self.distrusted = {}, {}, set()
        start = datetime(2020, 1, 1, tzinfo=UTC)
        self.clock = (start + timedelta(seconds=n) for n in itertools.count())

    def put(self, user, item, rating, at, merging=False):
        pair = user, self.aliases.get(item, item)
        if merging and pair in self.ratings:
            old, then = self.ratings[pair]
            rating = old + rating if self.implicit else rating if at > then else old
            at = max(at, then)
        self.ratings[pair] = rating, at

    def take(self, axis, id):
        pairs = [pair for pair in self.ratings if pair[axis] == id]
        return [(*pair, *self.ratings.pop(pair)) for pair in pairs]

    def configure(self, **changes):
        self.sql("SELECT cfdb.configure(%s)", [json.dumps(changes)])

    @initialize(
        crowd=st.integers(0, 99),
        budget=st.sampled_from([AMPLE, 30_000, 0]),
        stored=st.sampled_from([None, True, False]),
    )
    def start(self, crowd, budget, stored):
        self.sql("TRUNCATE cfdb.users, cfdb.items, cfdb.ratings; SELECT cfdb.refresh()")
        self.change_storing(stored, by_sql=True)
        self.change_budget(budget)
        for row in truth.crowd(10, 7, seed=crowd):
            self.put(*row, next(self.clock))
        self.rec.rate_many([(*pair, *given) for pair, given in self.ratings.items()])

    @rule(rows=ROWS)
    def rate_one_by_one(self, rows):
        for row in rows[:3]:
            at = next(self.clock)
            (self.rec.record if self.implicit else self.rec.rate)(*row, at)
            if row[2] or not self.implicit:  # To record 0 is to do nothing.
                self.put(*row, at, merging=True)
            self.matches_the_reference()

    @rule(rows=ROWS, level=st.sampled_from(["READ COMMITTED", "REPEATABLE READ"]))
    def rate_in_one_transaction(self, rows, level):
        self.sql(f"BEGIN ISOLATION LEVEL {level}")
        for user, item, rating in rows:
            at = next(self.clock)
            self.sql("SELECT cfdb.rate(%s, %s, %s, %s)", [user, item, rating, at])
            self.put(user, item, rating, at)
        self.sql("COMMIT")
        self.settles &= level == "READ COMMITTED"

    @rule(user=USERS, item=ITEMS, rating=RATINGS, under_alias=st.booleans())
    def insert(self, user, item, rating, under_alias):
        item = min(self.aliases, default=item) if under_alias else item
        at = next(self.clock)
        self.sql(UPSERT, [user, item, rating, at])
        self.put(user, item, rating, at, merging=item in self.aliases)
        if item in self.aliases and not self.settles:
            self.refresh(by_sql=True)

    @rule(user=USERS, item=ITEMS)
    def unrate(self, user, item):
        removed = self.ratings.pop((user, self.aliases.get(item, item)), None)
        assert self.rec.unrate(user, item) == (removed is not None)

    @rule(user=USERS, by_sql=st.booleans())
    def forget(self, user, by_sql):
        self.take(0, user)
        self.distrusted.discard(user)
        if by_sql:
            self.sql("SELECT cfdb.forget(%s)", [user])
        else:
            self.rec.forget(user)
            assert not truth.tables_naming(self.sql, user)
        served = "SELECT FROM cfdb.user_neighbors WHERE %s IN (user_id, neighbor_id)"
        assert not self.sql(served, [user])
        self.settles &= by_sql

    @rule(item=ITEMS)
    def delete_item(self, item):
        self.rec.delete_item(item)
        item = self.aliases.get(item, item)
        self.take(1, item)
        self.aliases = {alias: to for alias, to in self.aliases.items() if to != item}

    @rule(source=USERS, into=USERS)
    def merge_users(self, source, into):
        self.rec.merge_users(source, into)
        if source != into:
            self.distrusted.discard(source)
            for _, *rest in self.take(0, source):
                self.put(into, *rest, merging=True)

    @rule(source=ITEMS, into=ITEMS)
    def merge_items(self, source, into):
        self.rec.merge_items(source, into)
        if self.aliases.get(into) == source:
            del self.aliases[into]
        source, into = self.aliases.get(source, source), self.aliases.get(into, into)
        if source != into:
            self.aliases = {a: into if to == source else to for a, to in self.aliases.items()}
            self.aliases[source] = into
            for row in self.take(1, source):
                self.put(*row, merging=True)

    @rule(user=USERS, trusted=st.sampled_from([False, True, None]))
    def trust(self, user, trusted):
        self.rec.trust(user, trusted)
        (self.distrusted.add if trusted is False else self.distrusted.discard)(user)

    @rule(item=ITEMS, weight=st.sampled_from([2.5, 0, 1]))
    def weigh(self, item, weight):
        self.rec.put_item(item, weight=weight)

    @rule(budget=st.sampled_from([AMPLE, 30_000, 0]))
    def change_budget(self, budget):
        self.configure(write_budget=budget)
        self.budget = budget
        self.settles = budget == AMPLE and not truth.pending(self.sql)

    @rule(k=st.integers(1, 3), shrinkage=st.sampled_from([0, 2]), by_sql=st.booleans())
    def change_lists(self, k, shrinkage, by_sql):
        (self.configure if by_sql else self.rec.configure)(k=k, shrinkage=shrinkage)

    @rule(stored=st.booleans(), by_sql=st.booleans())
    def change_storing(self, stored, by_sql):
        (self.configure if by_sql else self.rec.configure)(store_user_lists=stored)

    @rule(by_sql=st.booleans())
    def refresh(self, by_sql):
        if by_sql:
            assert self.sql("SELECT cfdb.refresh()") == [(0,)]
        else:
            self.rec.refresh()
        assert not truth.pending(self.sql)
        self.settles = self.budget == AMPLE

    @rule()
    def check(self):
        assert self.rec.check().problems == []

    @invariant()
    def matches_the_reference(self):
        expected = {pair: rating for pair, (rating, _) in self.ratings.items()}
        assert truth.stored(self.sql) == pytest.approx(expected)
        if self.settles or not truth.pending(self.sql):
            truth.assert_exact(self.sql)
            aside = self.sql("SELECT user_id FROM cfdb.user_stats WHERE NOT counted")
            assert {user for (user,) in aside} == self.distrusted & {user for user, _ in expected}
        else:
            truth.assert_statistics(self.sql)

    def teardown(self):
        self.check()
        self.refresh(by_sql=True)
        self.matches_the_reference()


@pytest.mark.parametrize(
    "chosen",
    [
        *({"similarity": measure} for measure in truth.MEASURES),
        {"similarity": "agreement", "agreement_function": "closeness"},
        {"similarity": "cosine", "feedback": "implicit"},
    ],
    ids=lambda chosen: "-".join(chosen.values()),
)
def test_mixed_writes_match_the_reference_after_every_step(rec, sql, chosen):
    sql(truth.CLOSENESS)
    rec.configure(k=2, shrinkage=0, **chosen)
    run_state_machine_as_test(
        seed(json.dumps(chosen))(lambda: Writes(rec, sql)),
        settings=settings(
            max_examples=EXAMPLES, stateful_step_count=STEPS, phases=[Phase.generate]
        ),
    )
