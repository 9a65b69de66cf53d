-- Every vote on relevance, from whichever methods the viewpoint switches on.
CREATE OR REPLACE FUNCTION cfdb._votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, kind text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT item_id COLLATE "C", 'linear', via COLLATE "C", contribution FROM cfdb._linear_votes(v)
    UNION ALL SELECT item_id, 'user', via, contribution FROM cfdb._user_votes(v)
    UNION ALL SELECT item_id, 'item', via, contribution FROM cfdb._item_votes(v)
    UNION ALL SELECT * FROM cfdb._minor_votes(v)
$$;

-- The votes that come in hundreds, not thousands.
CREATE OR REPLACE FUNCTION cfdb._minor_votes(v cfdb._viewpoint)
RETURNS TABLE (item_id text, kind text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT item_id COLLATE "C", 'item', via COLLATE "C", contribution FROM cfdb._new_item_votes(v)
    UNION ALL SELECT item_id, 'tag', via, contribution FROM cfdb._tag_votes(v)
    UNION ALL SELECT item_id, 'factors', via, contribution FROM cfdb._factor_votes(v)
    UNION ALL SELECT item_id, 'popularity', via, contribution FROM cfdb._popular_votes(v)
    UNION ALL SELECT item_id, 'trending', via, contribution FROM cfdb._recent_votes(v)
$$;

-- The same votes, summed. Dropping the labels branch by branch spares each row a step, and a
-- constant `only_users` spares the call setting up the other branches.
CREATE OR REPLACE FUNCTION cfdb._vote_totals(v cfdb._viewpoint, only_users boolean)
RETURNS TABLE (item_id text, votes float8) LANGUAGE sql STABLE AS $$
    SELECT item_id, sum(contribution) FROM (
        SELECT item_id COLLATE "C", contribution FROM cfdb._user_votes(v)
        UNION ALL SELECT item_id COLLATE "C", contribution FROM cfdb._linear_votes(v) WHERE NOT only_users
        UNION ALL SELECT item_id COLLATE "C", contribution FROM cfdb._item_votes(v) WHERE NOT only_users
        UNION ALL SELECT item_id COLLATE "C", contribution FROM cfdb._minor_votes(v) WHERE NOT only_users
    ) votes GROUP BY item_id
$$;

-- Every part of the predicted ratings of distinct `targets`, before clipping.
CREATE OR REPLACE FUNCTION cfdb._rating_parts(v cfdb._viewpoint, targets text[])
RETURNS TABLE (item_id text, kind text, via text, contribution float8) LANGUAGE sql STABLE AS $$
    SELECT id COLLATE "C", part.kind, NULL COLLATE "C", part.contribution
    FROM unnest(targets) id, cfdb._first_guess(v, id),
         LATERAL (VALUES ('mean', v.mean), ('user_bias', v.user_bias), ('item_bias', item_bias),
                         ('factors', learned), ('gray_sheep', -v.doubt * item_bias)) part (kind, contribution)
    WHERE part.contribution IS NOT NULL
    UNION ALL SELECT item_id, 'user', via, contribution FROM cfdb._user_corrections(v, targets)
    UNION ALL SELECT item_id, 'item', via, contribution FROM cfdb._item_corrections(v, targets)
$$;

-- Finds the asker's neighbors. A blend has other voices, so it does not wait for a long search.
CREATE OR REPLACE FUNCTION cfdb._with_neighbors(v cfdb._viewpoint) RETURNS cfdb._viewpoint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF v.user_weight > 0 AND v.items <> '{}' THEN
        SELECT neighbors, similarities INTO v.neighbors, v.similarities
        FROM cfdb._current_user_neighbors(v.user_id, v.items, v.ratings, v.k,
                                          CASE v.method WHEN 'hybrid' THEN 1e6::float8 ELSE 'Infinity' END);
        -- Two made-up histories can differ by one neighbor, whose ratings the two lists would give away.
        IF NOT cfdb._may_read_ratings() AND (v.user_id IS NULL OR NOT cfdb._is_crowd(v.similarities)) THEN
            v.neighbors := NULL;
            v.similarities := NULL;
        END IF;
    END IF;
    RETURN v;
END $$;

-- Switches on the methods that rank by relevance, with their weights.
CREATE OR REPLACE FUNCTION cfdb._blend_relevance(v cfdb._viewpoint, among text[])
RETURNS cfdb._viewpoint LANGUAGE plpgsql STABLE AS $$
DECLARE
    model cfdb._model;
    size float8 := cardinality(v.items);
BEGIN
    IF v.method = 'baseline' THEN
        RETURN v;
    ELSIF NOT v.warm THEN
        -- Nothing is liked yet: what is popular now, less the look-alikes of any dislikes.
        v.recent_weight := CASE v.method WHEN 'hybrid' THEN 1 END;
        SELECT ids, pulls INTO v.item_seeds, v.item_pulls FROM cfdb._seed_items(v, NULL, 10);
        RETURN v;
    END IF;

    SELECT * INTO model FROM cfdb._model WHERE singleton;
    IF v.method = 'user' THEN
        v.user_weight := 1;
    ELSIF v.method = 'item' THEN
        SELECT ids, pulls INTO v.item_seeds, v.item_pulls FROM cfdb._seed_items(v, NULL, 1);
    ELSIF v.method = 'factors' THEN
        v.vector := cfdb._taste(v, model);
    ELSIF model.signal_power IS NOT NULL THEN
        SELECT ids, pulls INTO v.linear_seeds, v.linear_pulls FROM cfdb._seed_linear(v, model);
        IF v.method = 'hybrid' THEN
            v.user_weight := model.user_relevance;
            v.popular_weight := model.popular_relevance + model.newcomer_relevance / size;
            -- Neighbors stand in for the weights of items newer than the model.
            v.new_items := ARRAY(SELECT item_id FROM cfdb._item_totals WHERE born > model.version
                                 ORDER BY born DESC, item_id LIMIT 100);
            IF v.new_items && v.items THEN
                SELECT ids, pulls INTO v.item_seeds, v.item_pulls
                FROM cfdb._seed_items(v, v.new_items, 1 / sqrt(size));
            END IF;
        END IF;
    ELSIF v.method = 'hybrid' THEN
        v.user_weight := 1;
        v.popular_weight := 1 / size;
        SELECT ids, pulls INTO v.item_seeds, v.item_pulls FROM cfdb._seed_items(v, NULL, 1 / size);
    END IF;
    IF v.method = 'hybrid' THEN
        v := cfdb._with_tag_votes(v, among || model.unrated_items);
    END IF;
    RETURN cfdb._with_neighbors(v);
END $$;

-- Switches on the methods that predict ratings, with their weights.
CREATE OR REPLACE FUNCTION cfdb._blend_rating(v cfdb._viewpoint) RETURNS cfdb._viewpoint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    model cfdb._model;
    gray float8;
BEGIN
    IF v.implicit THEN
        PERFORM cfdb._refuse('counts are not ratings, so there is none to predict under implicit '
                             'feedback; use recommend with rank_by relevance');
    ELSIF v.method = 'linear' THEN
        PERFORM cfdb._refuse('the linear method only ranks by relevance; predict with another');
    END IF;
    v.mean := cfdb._typical_rating(v.mean);
    SELECT cfdb._bias(count(*), sum(rating), v.mean, v.damping) INTO v.user_bias
    FROM unnest(v.ratings) rating HAVING count(*) > 0;
    v.user_bias := coalesce(v.user_bias, 0);
    v.settled := NOT EXISTS (SELECT FROM cfdb._changes WHERE user_id > '');

    IF v.method IN ('factors', 'hybrid') THEN
        SELECT * INTO model FROM cfdb._model WHERE singleton;
        v.vector := cfdb._user_vector(v, model);
        SELECT score INTO gray FROM cfdb._gray_sheep WHERE user_id = v.user_id;
    END IF;
    IF v.method = 'user' THEN
        v.user_weight := 1;
    ELSIF v.method = 'item' THEN
        v.item_weight := 1;
    ELSIF v.method = 'factors' THEN
        v.factor_weight := 1;
    ELSIF v.method = 'hybrid' AND v.vector IS NOT NULL THEN
        v.factor_weight := model.factor_rating;
        -- For a gray sheep, the crowd's verdict counts for less and their own ratings for more.
        v.item_weight := model.item_rating * (1 + coalesce(gray, 0) / 2);
        v.doubt := gray / 5;
    ELSIF v.method = 'hybrid' AND gray IS NOT NULL THEN
        v.item_weight := 1 - gray / 2;
        v.doubt := gray / 2;
    ELSIF v.method = 'hybrid' THEN
        v.user_weight := 0.45;
        v.item_weight := 0.95;
    END IF;
    RETURN cfdb._with_neighbors(v);
END $$;
