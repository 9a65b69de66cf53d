import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from cfdb.feedback.snapshot import positions, split_texts
from cfdb.numeric.cases import Cases
from cfdb.numeric.matrices import cells, with_values
from cfdb.numeric.products import dots_at, top_of_product, top_of_rows
from cfdb.numeric.replay import Replay
from cfdb.sources.training import Replayed, Training

_VECTORS = r"""
    SELECT item_id, string_agg(textsend(term), '\x00'::bytea), string_agg(float4send(weight), ''::bytea)
    FROM (SELECT item_id, unnest(terms) AS term, unnest(weights) AS weight FROM cfdb._item_terms) entries
    GROUP BY item_id"""


def _index(training: Training) -> tuple[csr_array, csr_array] | None:
    """Items by terms, and the items that each term lists."""
    with training.link.transaction():
        if not (rows := training.link.rows(_VECTORS)):
            return None
    ids, joined, weights = zip(*rows, strict=True)
    owners, names = split_texts(joined)
    items = positions(training.item_ids, list(ids))[owners]
    terms = pc.rank(names, tiebreaker="dense").to_numpy() - 1
    values, known = np.frombuffer(b"".join(weights), ">f4"), items >= 0
    vectors = cells(
        values[known], items[known], terms[known], (len(training.item_ids), int(terms.max()) + 1)
    )
    return vectors, top_of_rows(vectors.T.tocsr(), 100)


def replay(training: Training, past: Replay, cases: Cases) -> Replayed | None:
    if (index := training.once(_index)) is None:
        return None
    vectors, listed = index
    seeds = cases.recent(cases.likings, 0.8, 60) + 0.05 * cases.recent(cases.likings, 1, 60)
    profiles = top_of_product(seeds, vectors, 200)
    shared = with_values(profiles, profiles.data * (np.diff(listed.indptr) > 1)[profiles.indices])
    return Replayed(
        proposals=top_of_product(top_of_rows(shared, 12), listed, 20, cases.seen),
        look_up=lambda candidates: [
            dots_at(profiles, vectors, candidates),
            np.zeros(candidates.nnz, np.float32),
        ],
    )
