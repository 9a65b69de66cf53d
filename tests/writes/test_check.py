"""`check` names each kind of damage, and `build` repairs it."""

from tests.writes import truth

PER_SIDE = [
    ("UPDATE cfdb._{0}_totals SET n = n + 1 WHERE {0}_id = '{1}'", "{0}_stats: the totals"),
    ("UPDATE cfdb._{0}_totals SET total = 99 WHERE {0}_id = '{1}'", "{0}_stats: the totals"),
    ("UPDATE cfdb._{0}_totals SET squares = 999 WHERE {0}_id = '{1}'", "{0}_stats: the totals"),
    ("UPDATE cfdb._{0}_totals SET likes = 99 WHERE {0}_id = '{1}'", "{0}_stats: the totals"),
    ("DELETE FROM cfdb._{0}_totals WHERE {0}_id = '{1}'", "{0}_stats: the totals"),
    ("UPDATE cfdb._{0}_totals SET floor = 2 WHERE {0}_id = '{1}'", "{0}_neighbors: the floor"),
    (
        "UPDATE cfdb._{0}_lists SET similarities[1] = 1.5 WHERE {0}_id = '{1}'",
        "{0}_neighbors: the list differs",
    ),
    (
        """UPDATE cfdb._{0}_lists SET neighbors = neighbors[2:], similarities = similarities[2:]
           WHERE {0}_id = '{1}'""",
        "{0}_neighbors: the list differs",
    ),
    ("DELETE FROM cfdb._{0}_lists WHERE {0}_id = '{1}'", "{0}_neighbors: the list differs"),
    ("DELETE FROM cfdb._{0}_holders WHERE {0}_id = '{1}'", "{0}_neighbors: a list that holds"),
    (
        """SET session_replication_role = replica; DELETE FROM cfdb.{0}s WHERE {0}_id = '{1}';
           RESET session_replication_role""",
        "{0}s: the row is missing",
    ),
]
DAMAGE = [
    *(
        (statement.format(side, id), problem.format(side), id)
        for side, id in [("user", "u1"), ("item", "i1")]
        for statement, problem in PER_SIDE
    ),
    ("UPDATE cfdb._global_totals SET total = total + 1", "global_stats", "mean"),
    ("UPDATE cfdb._global_totals SET users = 1", "global_stats", "sizes"),
    ("UPDATE cfdb._global_totals SET high = 9", "global_stats", "scale"),
    ("DELETE FROM cfdb._global_totals", "global_stats", "mean"),
    ("UPDATE cfdb._rating_levels SET rating = 2 WHERE rating = 3", "global_stats", "each rating"),
    ("INSERT INTO cfdb._set_aside VALUES ('u1')", "user_stats: counted", "u1"),
    ("UPDATE cfdb._user_lists SET neighbors[1] = 'ghost'", "user_neighbors", "ghost"),
    ("INSERT INTO cfdb._user_factors VALUES ('ghost', '{}', '{}')", "models", "ghost"),
    ("INSERT INTO cfdb._gray_sheep VALUES ('ghost', 1)", "models", "ghost"),
    (
        """SET session_replication_role = replica; INSERT INTO cfdb.ratings VALUES ('ghost', 'i1', 4);
           RESET session_replication_role""",
        "user_stats",
        "ghost",
    ),
]


def assert_found_and_repaired(rec, sql, statement, cache, name):
    sql(statement)
    report = rec.check()
    assert not report.ok, statement
    assert any(line.startswith(cache) and name in line for line in report.problems), statement
    rec.build(learn=False)
    assert rec.check().problems == [], statement
    truth.assert_exact(sql)


def test_each_damaged_cache(crowded, sql, monkeypatch):
    monkeypatch.setattr("cfdb.neighbors.check._PAGE_ENTRIES", 20)
    crowded.configure(shilling_defense=False)
    for damage in DAMAGE:
        assert_found_and_repaired(crowded, sql, *damage)


def test_damaged_norms_and_custom_lists(crowded, sql):
    crowded.configure(similarity="adjusted_cosine")
    damage = "UPDATE cfdb._user_totals SET adjusted_norm = 99 WHERE user_id = 'u1'"
    assert_found_and_repaired(crowded, sql, damage, "user_neighbors: the adjusted norm", "u1")
    sql(truth.CLOSENESS)
    crowded.configure(similarity="agreement", agreement_function="closeness")
    damage = "UPDATE cfdb._item_lists SET similarities[1] = 99 WHERE item_id = 'i1'"
    assert_found_and_repaired(crowded, sql, damage, "item_neighbors", "i1")


def test_an_empty_database_passes(rec):
    assert rec.check().ok
    rec.build()
    assert rec.check().ok
