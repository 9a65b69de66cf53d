CREATE OR REPLACE FUNCTION cfdb._item_list(id text, k integer)
RETURNS TABLE (neighbor_id text, similarity float8) LANGUAGE sql STABLE AS $$
    SELECT unnest(neighbors[:k]), unnest(similarities[:k]) FROM cfdb._item_lists WHERE item_id = id
$$;

-- Relevance: each rated item passes its liking on to its neighbors.
CREATE OR REPLACE FUNCTION cfdb._item_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT neighbor_id, seed.id, seed.pull * similarity
    FROM unnest(v.item_seeds, v.item_pulls) seed (id, pull), cfdb._item_list(seed.id, v.k)
$$;

-- Relevance of items that the model has not met: the share of their neighbors that the asker likes.
CREATE OR REPLACE FUNCTION cfdb._new_item_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT id, neighbor_id,
           similarity / (total + 1) * coalesce(v.fades[array_position(v.items, neighbor_id)], 1)
           * least(cfdb._liking(v.ratings[array_position(v.items, neighbor_id)],
                                v.implicit, v.neutral, v.slope), 1)
    FROM unnest(v.new_items) id,
         LATERAL (SELECT *, sum(similarity) OVER () AS total FROM cfdb._item_list(id, v.k)) list
    WHERE (neighbor_id IN (SELECT unnest(v.items))) IS TRUE
$$;

-- Rating: sum(s * (r - guess)) / (sum(s) + neighbor_damping), over the item's neighbors that the
-- asker rated. Grouping by the rated item makes each guess once, however many targets it serves.
CREATE OR REPLACE FUNCTION cfdb._item_corrections(v cfdb._viewpoint, targets text[])
RETURNS TABLE (item_id text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT vote.target, rated.id, v.item_weight * vote.share * rated.surplus
    FROM (
        SELECT id, served, shares, v.ratings[array_position(v.items, id)] - guess AS surplus
        FROM (
            SELECT id, array_agg(target) AS served, array_agg(share) AS shares
            FROM unnest(targets) target, LATERAL (
                SELECT id, weight / nullif(sum(weight) OVER () + v.neighbor_damping, 0) AS share
                FROM (SELECT neighbor_id AS id, similarity * CASE WHEN v.fades IS NULL THEN 1
                             ELSE v.fades[array_position(v.items, neighbor_id)] END AS weight
                      FROM cfdb._item_list(target, v.k)
                      WHERE (neighbor_id IN (SELECT unnest(v.items))) IS TRUE) known) list
            WHERE v.item_weight > 0
            GROUP BY id
        ) grouped, cfdb._first_guess(v, id)
        OFFSET 0
    ) rated, LATERAL (SELECT unnest(rated.served) AS target, unnest(rated.shares) AS share) vote
$$;

-- Seeds the item method with the 300 ratings that pull hardest, which bounds its cost.
CREATE OR REPLACE FUNCTION cfdb._seed_items(v cfdb._viewpoint, among text[], weight float8)
RETURNS TABLE (ids text[], pulls float8[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(id), array_agg(weight * pull)
    FROM (SELECT id, cfdb._liking(rating, v.implicit, v.neutral, v.slope) * coalesce(fade, 1) AS pull
          FROM unnest(v.items, v.ratings, v.fades) entry (id, rating, fade)
          WHERE among IS NULL OR id = ANY (among)
          ORDER BY abs(cfdb._liking(rating, v.implicit, v.neutral, v.slope) * coalesce(fade, 1)) DESC,
                   id COLLATE "C"
          LIMIT 300) strongest
$$;
