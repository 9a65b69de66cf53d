"""Stores factors in single precision, and each item's norm beside them."""

from alembic.operations import Operations

revision = "0011"
down_revision = "0010"

VECTORS = {
    "_item_factors": ("vector", "variances"),
    "_user_factors": ("vector", "prior"),
    "_model": ("new_item_vector", "new_item_variances"),
}


def upgrade(op: Operations, schema: str) -> None:
    # A cast refuses a number too small for a real, and rounding makes that 0.
    casts = (
        f"ALTER TABLE @.{table} "
        + ", ".join(
            f"ALTER {name} TYPE real[] USING {name}::numeric(70, 37)[]::real[]" for name in names
        )
        for table, names in VECTORS.items()
    )
    sql = f"""
        DROP FUNCTION IF EXISTS @._factors_of;
        ALTER TABLE @._item_factors ADD norm real;
        UPDATE @._item_factors
        SET norm = (SELECT coalesce(sqrt(sum(x * x)), 0)::numeric(70, 37) FROM unnest(vector[2:]) x)
        WHERE true;
        ALTER TABLE @._item_factors ALTER norm SET NOT NULL;
        {";".join(casts)}"""
    op.execute(sql.replace("@.", f'"{schema}".'))
