"""${message}"""

import sqlalchemy as sa
from alembic.operations import Operations
${imports if imports else ""}
revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade(op: Operations, schema: str) -> None:
    # Pass schema=schema to every operation. Revisions are written out as SQL, so they cannot read.
    ${upgrades if upgrades else "pass"}
