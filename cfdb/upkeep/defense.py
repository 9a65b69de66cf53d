"""Sets the clear cases of shilling aside."""

from cfdb.compute.shilling import find_suspects
from cfdb.connection import Link
from cfdb.upkeep.snapshot import Snapshot


def defend(link: Link, snapshot: Snapshot) -> bool:
    """Returns whether anyone's standing changed, which outdates the snapshot."""
    suspects = find_suspects(snapshot.everyone)
    flagged = snapshot.user_ids.take(suspects.users[suspects.clear]).to_pylist()
    with link.transaction():
        link.run("SELECT cfdb._lock_upkeep()")
        link.run("SELECT cfdb._fold()")
        link.run("DELETE FROM cfdb._flagged_users WHERE true")
        link.run(
            """INSERT INTO cfdb._flagged_users
               SELECT user_id FROM cfdb._user_totals WHERE user_id = ANY (%s)""",
            [flagged],
        )
        return bool(link.value("SELECT cfdb._review_everyone()"))
