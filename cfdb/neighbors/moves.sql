-- One rating changes its user's similarity in every list that holds them. Only the lists that gain the
-- user, or fall below k by losing them, are rewritten. The others read the new figure (0 for one who has
-- left) from the user's row of `_user_moves`, if that is later than their `last_move`. Item lists are read
-- too often for this, and have no moves.
CREATE OR REPLACE FUNCTION cfdb._after_moves(
    side text, owner text, INOUT neighbors text[], INOUT similarities float8[]
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    move record;
BEGIN
    IF side = 'item' OR neighbors IS NULL THEN
        RETURN;
    END IF;
    FOR move IN
        SELECT array_position(neighbors, user_id) AS place, m.similarities[array_position(holders, owner)] AS similarity
        FROM cfdb._user_moves m
        WHERE user_id = ANY (neighbors)
          -- The sum keeps the planner from the index on number.
          AND number + 0 > coalesce((SELECT last_move FROM cfdb._user_totals WHERE user_id = owner), 0)
    LOOP
        similarities[move.place] := coalesce(move.similarity, similarities[move.place]);
    END LOOP;
    IF FOUND THEN
        SELECT array_agg(id), array_agg(score) INTO neighbors, similarities
        FROM (SELECT unnest(neighbors) COLLATE "C" AS id, unnest(similarities) AS score ORDER BY score DESC, id) ranked
        WHERE score > 0;
    END IF;
END $$;

-- The `last_move` of a list that is written now.
CREATE OR REPLACE FUNCTION cfdb._last_move(side text) RETURNS TABLE (number bigint)
LANGUAGE sql STABLE AS $$ SELECT max(number) FROM cfdb._user_moves WHERE side = 'user' $$;
