"""Cells as ids, and the placeholders that stand where an id is unknown."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cfdb.files.column import EXACT_INTEGERS, Column, among, from_objects, mask
from cfdb.files.options import spelled
from cfdb.limits import MAX_ID_BYTES

_PLACEHOLDER = (
    r"(?i)^\W*(n\W?a|nan|null|none|nil|missing|unknown|undefined|anonymous|not set|blank)?\W*$"
    r"|^(\\N|-1|-9+|00[0-]{30,})(\.0)?$"
)
_SKIP = f"To skip and count such rows, set {spelled('missing')} to"


class Ids(NamedTuple):
    distinct: pa.Array  # sorted bytewise
    rows: NDArray[np.int32]  # each row's index in them, or -1 where it is marked as missing


def read_ids(column: Column, noun: str = "an id") -> Ids:
    distinct, codes = column.distinct()
    if pa.types.is_floating(distinct.cells.type):
        inexact = pc.greater_equal(pc.abs(distinct.cells), float(EXACT_INTEGERS))
        distinct.refuse(inexact, "has lost digits as a float. Store the ids as text.")
    if len(codes) and pa.types.is_boolean(distinct.cells.type):
        raise column.error(0, "is not an id. Ids are text, integers or UUIDs.")
    text = distinct.storable_text().combine_chunks()
    sizes = pc.binary_length(text).to_numpy()
    if "" not in column.missing:
        distinct.refuse(sizes == 0, f"is not {noun}. {_SKIP} ''.")
    distinct.refuse(sizes > MAX_ID_BYTES, f"is too long. An id has up to {MAX_ID_BYTES} bytes.")
    absent = sizes == 0
    if not column.options.get("literal_ids"):
        absent = _placeholders(distinct, text, codes)
        # pandas writes whole numbers so in a column that has gaps.
        if (_matches(text, r"^\d+\.0$") | absent).all():
            text = pc.utf8_slice_codeunits(text, 0, -2)
    text = pc.if_else(absent, None, text)
    ids = pc.unique(text).drop_null().sort()
    return Ids(ids, pc.index_in(text, ids).fill_null(-1).to_numpy().take(codes))


def given_ids(labels: Iterable[object], place: Callable[[int], str], **options: object) -> Ids:
    return read_ids(Column(from_objects(labels), place, {**options, "literal_ids": True}))


def renamed(ids: Ids, names: Mapping[str, str]) -> Ids:
    new = given_ids((names.get(id, id) for id in ids.distinct.to_pylist()), lambda _: "A new name")
    return Ids(new.distinct, np.append(new.rows, np.int32(-1))[ids.rows])


def first_in_group(
    groups: NDArray[np.int32], filled: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """For each row, the first of its group. With `filled`, the first such row, and a row that is
    filled stands for itself. So does one that has no group (-1), or none to stand for it."""
    own = np.arange(len(groups))
    usable = groups >= 0 if filled is None else (groups >= 0) & filled
    first = np.full(groups.max(initial=0) + 2, len(groups))
    np.minimum.at(first, groups[usable], own[usable])
    first = first[groups]
    return np.where((first == len(groups)) | (filled is not None and filled), own, first)


def _placeholders(distinct: Column, text: pa.Array, codes: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Marks the ids that `missing` lists, and refuses others that seem to stand for many."""
    listed = among(text, [*distinct.missing, *(f"{cell}.0" for cell in distinct.missing)])
    # Emoji and other scripts are no word characters to Arrow's patterns.
    word = _matches(text, _PLACEHOLDER) & mask(pc.string_is_ascii(text))
    number = _matches(text, r"^\d+(\.0)?$") & listed | among(text, ["0", "0.0"])
    counts = (
        np.bincount(codes, minlength=len(text)) if (word | number).any() else np.zeros(len(text))
    )
    others = np.append(counts[~(word | number | listed)], 1)
    crowded = word & (counts > max(2, min(2 * np.quantile(others, 0.9), len(codes) / 2)))
    # 0 is often a real id, also where it means "not rated", so it takes stronger evidence.
    crowded |= number & (counts > max(5 * others.max(), 0.3 * len(codes))) & (len(others) > 2)
    distinct.refuse(
        crowded & ~listed,
        f"is on so many rows that it seems to mean an unknown id. If so, set {spelled('missing')} to it. "
        f"If it is an id, set {spelled('literal_ids')}.",
    )
    return np.where(number, crowded, listed)


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(text, pattern))
