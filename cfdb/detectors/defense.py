"""Sets the clear cases of shilling aside."""

from cfdb.db.connection import Link
from cfdb.db.publishing import publishing
from cfdb.detectors.shilling import find_gangs
from cfdb.feedback.snapshot import Snapshot


def defend(link: Link, snapshot: Snapshot) -> bool:
    """Returns whether anyone's standing changed, which outdates the snapshot."""
    clear = (gang.users for gang in find_gangs(snapshot.everyone) if gang.clear)
    flagged = [user for users in clear for user in snapshot.user_ids.take(users).to_pylist()]
    with publishing(link):
        link.run("DELETE FROM cfdb._flagged_users WHERE true")
        link.run(
            """INSERT INTO cfdb._flagged_users
               SELECT user_id FROM cfdb._user_totals WHERE user_id = ANY (%s)""",
            [flagged],
        )
        return bool(link.value("SELECT cfdb._review_everyone()"))
