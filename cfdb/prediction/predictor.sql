-- What predicting needs beyond the request, and the weight of each term. A null weight leaves it out.
CREATE TYPE cfdb._predictor AS (
    mean float8,
    user_bias float8,
    damping float8,
    neighbor_damping float8,
    settled boolean,         -- whether every change is folded
    scale float8[],          -- only while some rating is far off it
    vector float8[],
    factor_weight float8,    -- null if there is no vector
    new_item_rating float8,  -- what the factors predict for any item newer than they are
    user_weight float8,
    item_weight float8,
    voted text[],            -- these two are set by _with_user_terms
    user_terms float8[]
);
