-- How far the item's predicted rating is below the asker's usual one, past 4% of the scale. A list
-- that is learned from likes alone would offer what many go on to rate, however lukewarm this asker is.
-- To be quick, it leaves out the neighbors, and takes the asker's vector as it was trained. The factors would
-- take an item that is newer than they are for an average one, so there its own ratings decide.
CREATE OR REPLACE FUNCTION cfdb._shortfall_values(r cfdb._request, id text) RETURNS TABLE (via text, value float8)
LANGUAGE sql STABLE AS $$
    SELECT NULL, greatest((r.usual_rating - CASE WHEN is_trained OR base >= r.usual_rating THEN base ELSE baseline END)
                          / (r.top - r.bottom) - 0.04, 0)
    FROM cfdb._base_prediction(r.predictor, id)
$$;

CREATE OR REPLACE FUNCTION cfdb._with_predictor(r cfdb._request) RETURNS cfdb._request
LANGUAGE plpgsql STABLE AS $$
DECLARE
    p cfdb._predictor;
BEGIN
    SELECT r.mean, damping, true, cfdb._bias(n, total, r.mean, damping), total / n
    INTO p.mean, p.damping, p.settled, p.user_bias, r.usual_rating
    FROM cfdb.settings, (SELECT count(*) AS n, sum(greatest(r.low, least(rating, r.high))) AS total
                         FROM (SELECT unnest(r.ratings) AS rating, unnest(r.event_weights) AS weight) entry
                         WHERE weight IS NULL HAVING count(*) >= 10) rated;
    r.predictor := cfdb._with_factors(p, (SELECT vector FROM cfdb._user_factors WHERE user_id = r.user_id));
    RETURN r;
END $$;
