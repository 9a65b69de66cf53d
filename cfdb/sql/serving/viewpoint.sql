-- Everything that the methods need to know about one asker. A method whose inputs are left null
-- gives no rows, so a blend is only a matter of which fields are filled in.
CREATE TYPE cfdb._viewpoint AS (
    user_id text,            -- null for a visitor
    method text,
    items text[],            -- the history, in id order
    ratings float8[],
    fades float8[],          -- each rating's weight under half_life; null for all 1
    warm boolean,            -- whether the history holds a like

    settled boolean,         -- whether every change is folded
    implicit boolean,
    mean float8,
    low float8,
    high float8,
    neutral float8,          -- with slope, the line from rating to liking
    slope float8,
    liked_from float8,
    users float8,
    damping float8,
    neighbor_damping float8,
    k integer,

    neighbors text[],
    similarities float8[],
    user_weight float8,
    item_weight float8,
    item_seeds text[],
    item_pulls float8[],
    linear_seeds text[],
    linear_pulls float8[],
    new_items text[],
    tagged_items text[],     -- with the next two, one entry per item and tag
    tags text[],
    tag_votes float8[],
    vector float8[],
    user_bias float8,
    factor_weight float8,
    doubt float8,            -- the share of an item's bias that does not hold for a gray sheep
    popular_weight float8,
    recent_weight float8
);

-- Which items a list may hold, and which it favors.
CREATE TYPE cfdb._filter AS (
    hidden text[], tags text[], among text[], freshness float8, diversity float8
);

CREATE OR REPLACE FUNCTION cfdb._is_offered(id text, wanted_tags text[]) RETURNS TABLE (offered boolean)
LANGUAGE sql STABLE AS $$
    SELECT offered FROM (
        SELECT available AND (wanted_tags IS NULL OR tags && wanted_tags) AS offered
        FROM cfdb._catalog WHERE item_id = id LIMIT 1) item
    WHERE offered
$$;

-- Sums come out a few bits apart in different orders. Rounding makes equal scores tie.
CREATE OR REPLACE FUNCTION cfdb._rounded(score float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT round(score * 1e10::float8) / 1e10::float8 $$;
