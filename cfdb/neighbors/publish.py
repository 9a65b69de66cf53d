"""Stores the kernel's neighbor lists, writing only what differs from those that are there."""

from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cfdb.db import copy
from cfdb.db.connection import Link
from cfdb.feedback.snapshot import positions

_BATCH = 20_000
# An entity's holders are written anew once they are in more rows than this, or mostly outdated.
_MOST_HOLDER_ROWS = 6

# array_send gives 20 bytes of header, and then the elements as COPY has them.
_DIGESTS = """
    SELECT {side}_id, sha256(boolsend(complete) || substr(array_send(similarities), 21)
                             || substr(array_send(neighbors), 21))
    FROM cfdb._{side}_lists WHERE {side}_id = ANY (%b)"""

_HOLDERS = r"""
    SELECT id, (SELECT count(*) FROM cfdb._{side}_holders WHERE {side}_id = id), holders
    FROM unnest(%b::text[]) id, LATERAL (
        SELECT string_agg(textsend(holder), '\x00'::bytea) AS holders
        FROM cfdb._{side}_holders, unnest(holders) holder WHERE {side}_id = id) stored
    WHERE holders IS NOT NULL"""

_DROP_OTHERS = """
    DELETE FROM {table} WHERE NOT EXISTS (SELECT FROM unnest(%b::text[]) id WHERE id = {side}_id)"""


def store_neighbors(
    link: Link, side: str, ids: pa.Array, lists: csr_array, rated: NDArray[np.bool_], size: int
) -> None:
    """`lists` has a row for each id, of which only the `rated` are stored. Needs the upkeep lock."""
    names, holders = copy.texts(ids), lists.T.tocsr()
    for table in (f"cfdb._{side}_lists", f"cfdb._{side}_holders"):
        link.run(_DROP_OTHERS.format(table=table, side=side), [ids.filter(rated).to_pylist()])
    for start in range(0, len(ids), _BATCH):
        batch = start + np.flatnonzero(rated[start : start + _BATCH])
        _store_lists(link, side, ids.take(batch), names, lists[batch], size)
        _store_holders(link, side, ids.take(batch), ids, names, holders[batch])


def _store_lists(
    link: Link, side: str, owners: pa.Array, names: copy.Field, lists: csr_array, size: int
) -> None:
    fields = [
        copy.numbers(np.diff(lists.indptr) < size, "?"),
        copy.number_arrays(lists.data, lists.indptr),
        copy.text_arrays(names, lists.indices, lists.indptr),
    ]
    ids = owners.to_pylist()
    stored: dict[str, bytes] = dict(link.rows(_DIGESTS.format(side=side), [ids]))
    # A field starts with 4 bytes of length.
    changed = [
        stored.get(owner) != sha256(complete[4:] + scores[24:] + others[24:]).digest()
        for owner, complete, scores, others in zip(
            ids, *(field.to_pylist() for field in fields), strict=True
        )
    ]
    _replace(link, side, "lists", owners, fields, np.array(changed, bool), np.array(changed, bool))


def _store_holders(
    link: Link, side: str, held: pa.Array, ids: pa.Array, names: copy.Field, due: csr_array
) -> None:
    """The stored holders need only be a superset, so those that were gained get a row more."""
    rows = link.rows(_HOLDERS.format(side=side), [held.to_pylist()])
    places = positions(held, [row[0] for row in rows])
    split = pc.split_pattern(pa.array([row[2] for row in rows], pa.large_binary()), b"\0")
    lines = places[split.value_parent_indices().to_numpy()]
    columns = positions(ids, split.flatten().cast(pa.large_string()))

    anew = np.bincount(lines, minlength=len(held)) > 2 * np.diff(due.indptr)
    anew[places] |= np.array([row[1] > _MOST_HOLDER_ROWS for row in rows], bool)
    anew[lines[columns < 0]] = True
    kept = ~anew[lines]
    stored = csr_array((np.ones(kept.sum(), bool), (lines[kept], columns[kept])), shape=due.shape)
    gained = due.astype(bool) > stored
    fields = [copy.text_arrays(names, gained.indices, gained.indptr)]
    _replace(link, side, "holders", held, fields, anew, np.diff(gained.indptr) > 0)


def _replace(
    link: Link,
    side: str,
    table: str,
    ids: pa.Array,
    fields: list[copy.Field],
    gone: NDArray[np.bool_],
    new: NDArray[np.bool_],
) -> None:
    table = f"cfdb._{side}_{table}"
    link.run(f"DELETE FROM {table} WHERE {side}_id = ANY (%b)", [ids.filter(gone).to_pylist()])
    fields = [field.filter(new) for field in (copy.texts(ids), *fields)]
    copy.copy_rows(link, table, len(fields[0]), 1000, lambda i, j: [each[i:j] for each in fields])
