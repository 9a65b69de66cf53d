"""The worker writes in proportion to the application, and says when it is needed."""

import pytest

from cfdb.upkeep.pacing import Allowance, Load
from cfdb.upkeep.worker import Worker
from tests.writes import truth


def rounds(size, writes_at, held=False):
    """The seconds, of 600, at which a job with rounds of `size` bytes and work to do would run."""
    allowance, load, times = Allowance(250, 64e3, overdue=90), Load(), []
    for second in range(1, 601):
        load = load.then(second, load.writes + writes_at(second), held)
        if allowance.allows(load):
            allowance.spend(size, second, 0.1)
            times.append(second)
    return times


@pytest.mark.parametrize("rate", [1, 100, 4000])
def test_bytes_follow_the_writes(rate):
    earned = 600 * (250 * rate + 64e3)
    assert earned <= 3e6 * len(rounds(3e6, lambda _: rate)) <= earned + 10e6


def test_cheap_rounds_never_wait_and_costly_ones_only_until_overdue():
    assert len(rounds(50e3, lambda _: 1)) == 600
    assert rounds(1e9, lambda _: 1) == list(range(1, 601, 91))


def test_it_catches_up_within_seconds_of_the_last_write():
    assert min(at for at in rounds(10e6, lambda at: 100 * (at < 300)) if at >= 300) <= 304


def test_pauses_between_writes_earn_one_reserve_only():
    assert 5e6 * len(rounds(5e6, lambda at: at % 10 == 0)) < 600 * 64e3 + 45e6


def test_behind_an_old_snapshot_it_writes_a_tenth():
    assert len(rounds(5e6, lambda _: 4000, held=True)) <= len(rounds(5e6, lambda _: 4000)) / 9


@pytest.mark.parametrize(
    ("rate", "held", "folds"), [(100, False, 60), (100, True, 10), (4000, False, 600)]
)
def test_steady_writes_are_folded_in_batches(rate, held, folds):
    load = folded = Load().then(1, 0, held)
    times = []
    for second in range(2, 602):
        load = load.then(second, load.writes + rate, held)
        if load.fold_is_due(folded):
            times.append(folded := load)
    assert len(times) == folds


def test_training_waits_out_a_burst_but_not_for_ever():
    load, waiting = Load(), []
    for second in range(1, 1000):
        load = load.then(second, load.writes + (4000 if second > 10 else 100), False)
        waiting += [second] * load.in_burst
    assert waiting == list(range(11, 610))


def test_the_worker_sees_writes_that_are_not_folded(rec, connect):
    worker, queued_only = Worker(rec._link, 0.02, 0.05), connect()
    queued_only.execute("SET default_transaction_isolation = 'repeatable read'")
    with rec._link() as link:
        worker._beat(link)
        assert worker._load.quiet
        queued_only.execute("SELECT cfdb.rate('a', 'x', 1), cfdb.track('a', 'y')")
        worker._beat(link)
    assert (worker._load.writes, worker._load.quiet) == (2, False)


def test_lists_on_large_data_do_not_read_the_log(rec, sql, connect):
    sql("""INSERT INTO cfdb.ratings (user_id, item_id, rating)
           SELECT 'u' || n % 2000, 'i' || n % 499, 1 + n % 5 FROM generate_series(1, 20000) n""")
    rec.refresh()
    reads = "SELECT pg_stat_get_xact_tuples_returned(oid) FROM pg_class WHERE relname ~ '^_changes'"
    with connect() as open_writer, open_writer.transaction():
        open_writer.execute("SELECT cfdb.rate('new' || n, 'hit', 5) FROM generate_series(1, 500) n")

        def rows_read(method):
            before = sum(count for (count,) in open_writer.execute(reads))
            top = open_writer.execute("SELECT * FROM cfdb.recommend('u4', 400, %s)", [method])
            return top.fetchone()[0], sum(count for (count,) in open_writer.execute(reads)) - before

        assert rows_read("hybrid")[1] < 50
        top, rows = rows_read("baseline")
        assert top == "hit" and rows >= 500


def test_an_old_snapshot_is_noticed_and_so_is_its_end(rec, connect):
    worker, reader = Worker(rec._link, 0.02, 0.05), connect()

    def is_held_after(beats):
        with rec._link() as link:
            for _ in range(beats):
                worker._beat(link)
        return worker._load.vacuum_held

    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    assert not is_held_after(3)
    assert is_held_after(4)
    reader.execute("COMMIT")
    truth.eventually(lambda: not is_held_after(1))  # A writer in another database holds it too.


def test_a_worker_in_debt_only_folds(crowded, sql):
    crowded.configure(write_budget=0)
    worker = Worker(crowded._link, 0.02, 0.05)
    worker._load = Load(at=20, last_write=20)
    worker._for_neighbors.spend(1e9, 1, 0)
    crowded.rate("new", "i1", 5)
    with crowded._link() as link:
        worker._fold(link)
        worker._clear_backlog(link)
        assert truth.pending(sql)
        worker._load = Load(at=200, last_write=200)
        before = link.written
        worker._clear_backlog(link)
        assert link.written > before
    truth.assert_exact(sql)


def test_a_build_writes_only_the_lists_that_differ(crowded, sql):
    versions = " UNION ALL ".join(
        f"SELECT '{side}_{table}', {side}_id, xmin::text FROM cfdb._{side}_{table}"
        for side in ("user", "item")
        for table in ("lists", "holders")
    )
    crowded.rate_many([(user, item, 5) for user in "ab" for item in "xy"])
    crowded.build(learn=False)
    before = set(sql(versions))
    crowded.configure(write_budget=0)
    crowded.rate("c", "x", 5)
    crowded.build(learn=False)
    assert {row[1] for row in set(sql(versions)) - before} == set("abcxy")
    truth.assert_exact(sql)


def test_writes_after_many_builds_still_reach_every_list(crowded, sql):
    for seed in range(10):
        crowded.configure(write_budget=0)
        crowded.rate_many(truth.crowd(seed=seed))
        crowded.build(learn=False)
    assert sql("SELECT 1 FROM cfdb._user_holders GROUP BY user_id HAVING count(*) > 7") == []
    crowded.configure(write_budget=None)
    for user, item, rating in truth.crowd(seed=99)[:10]:
        crowded.rate(user, item, rating)
    crowded.refresh()
    truth.assert_exact(sql)


def test_a_worker_is_needed_once_a_model_is_worth_having_or_is_stale(rec):
    def needed_after(users):
        rec.rate_many(
            (f"u{user}", f"i{item}", 1 + item % 5) for user in users for item in range(20)
        )
        rec.refresh()
        return rec.status().needs_worker

    assert not needed_after(range(10))
    assert needed_after(range(10, 60))
    rec.build()
    assert not needed_after([60])
    assert needed_after(range(61, 70))


def test_a_worker_is_needed_for_a_small_backlog_that_no_commit_has_cleared(rec, sql, connect):
    with connect() as queued_only:
        queued_only.execute("SET default_transaction_isolation = 'repeatable read'")
        queued_only.execute("SELECT cfdb.rate('a', 'x', 1)")
    assert not rec.status().needs_worker
    sql("UPDATE cfdb._changes SET logged_at = logged_at - interval '2 minutes'")
    assert rec.status().needs_worker


def test_events_alone_need_a_worker_and_get_a_model_from_it(rec, sql):
    rec.track_many((f"u{user}", f"i{(user + n) % 50}") for user in range(60) for n in range(20))
    assert rec.status().needs_worker
    rec.refresh()
    assert rec.status().needs_worker
    with truth.workers(rec):
        truth.eventually(lambda: not rec.status().needs_worker)
    assert rec.status().model_age is not None
