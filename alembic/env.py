"""Lets developers run Alembic's own commands against CFDB_URL. Users run `cfdb migrate`."""

import os

import psycopg
from alembic import context
from alembic.operations import Operations
from sqlalchemy import create_engine

from cfdb.db.connection import Link
from cfdb.db.names import DEFAULT_SCHEMA
from cfdb.install.migrate import install_routines, revisions
from cfdb.schema.tables import VERSION_TABLE, metadata

engine = create_engine(
    "postgresql+psycopg://", creator=lambda: psycopg.connect(os.environ["CFDB_URL"])
)
with engine.begin() as connection:
    connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {DEFAULT_SCHEMA}")
    context.configure(
        connection=connection,
        target_metadata=metadata,
        include_schemas=True,
        include_name=lambda name, kind, parents: kind != "schema" or name == DEFAULT_SCHEMA,
        version_table=VERSION_TABLE,
        version_table_schema=DEFAULT_SCHEMA,
        version_table_pk=False,
    )
    migration = context.get_context()
    before = migration.get_current_revision()
    context.run_migrations(op=Operations(migration), schema=DEFAULT_SCHEMA)
    if before != migration.get_current_revision() == revisions().get_current_head():
        install_routines(Link(connection.connection.driver_connection, DEFAULT_SCHEMA))
