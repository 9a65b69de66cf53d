-- boost, pin and max_per. They give what sorting the whole catalog would, so pages never overlap, but
-- read only as far down the ranking as can still matter.

CREATE OR REPLACE FUNCTION cfdb._checked_rules(o cfdb._options) RETURNS cfdb._options
LANGUAGE plpgsql STABLE AS $$
BEGIN
    o.boost := nullif(o.boost, '{}');
    o.pin := nullif(o.pin, '{}');
    o.max_per := nullif(o.max_per, '{}');
    IF o.rank_by = 'rating' AND o.boost IS NOT NULL THEN
        PERFORM cfdb._refuse('boost would falsify a predicted rating; leave it out or rank by relevance');
    ELSIF cardinality(o.pin) > @max_rules@ THEN
        PERFORM cfdb._refuse('pin holds more than the limit of @max_rules@ items');
    ELSIF o.max_per @? '$.* ? (@ % 1 != 0)' THEN
        PERFORM cfdb._refuse('max_per must give whole numbers');
    END IF;
    RETURN o;
END $$;

-- The product of the tags' factors, kept far from overflow.
CREATE OR REPLACE FUNCTION cfdb._boost_factor(tags text[], boost jsonb) RETURNS float8
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    factor float8 := 1;
    tag text;
BEGIN
    FOREACH tag IN ARRAY tags LOOP
        factor := greatest(1e-100, least(factor * coalesce((boost -> tag)::float8, 1), 1e100));
        boost := boost - coalesce(tag, '');  -- A repeated tag counts once.
    END LOOP;
    RETURN factor;
END $$;

-- No factor could lift a score of zero or less, so a boost takes an item to be worth at least this:
-- 2% of the list's tenth score.
CREATE OR REPLACE FUNCTION cfdb._least_worth(best cfdb._ranked[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 0.02 * coalesce(min(score), 1) FROM unnest(best[:10]) WHERE score > 0 $$;

-- A score under a boost. It rises with both the score and the factor, which _ruled relies on. Filler is
-- worth half the least or more, by its popularity. What the user's dislikes speak against stays negative.
CREATE OR REPLACE FUNCTION cfdb._lifted(score float8, factor float8, least_worth float8, setback float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN factor <= 1 OR score < setback - 1e-9 THEN CASE WHEN score > 0 THEN score * factor ELSE score / factor END
                WHEN score >= least_worth THEN score * factor
                WHEN score >= 0 THEN score + (factor - 1) * least_worth
                ELSE (factor - 1) * least_worth * (1 + score / 2) END
$$;

-- The values that an item counts toward under max_per. Each entry of a list is one.
CREATE OR REPLACE FUNCTION cfdb._capped_values(id text, max_per jsonb)
RETURNS TABLE (attribute text, value jsonb, most integer) LANGUAGE sql STABLE AS $$
    SELECT DISTINCT cap.key, held, cap.value::integer
    FROM jsonb_each(max_per) cap,
         jsonb_path_query((SELECT attributes -> cap.key FROM cfdb.items WHERE item_id = id), '$[*]') held
    WHERE jsonb_typeof(held) IN ('string', 'number', 'boolean')
$$;

-- The entries that max_per keeps, up to `size`, and some of the values that have no room left, in the
-- form of `capped`. Pins count, but are always kept.
CREATE OR REPLACE FUNCTION cfdb._within_caps(
    entries cfdb._ranked[], max_per jsonb, size integer, OUT kept cfdb._ranked[], OUT capped jsonb[]
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    candidate record;
    slot integer;  -- numbers the values
    counts integer[] := '{}';
    is_full boolean[] := '{}';
BEGIN
    kept := '{}';
    FOR candidate IN
        SELECT place, array_remove(array_agg(number), NULL) AS slots, array_agg(most) AS mosts,
               array_agg(attribute) AS attributes, array_agg(value) AS held
        FROM (SELECT ordinality AS place, cap.*,
                     CASE WHEN most > 0 THEN dense_rank() OVER (ORDER BY attribute COLLATE "C", value) END AS number
              FROM unnest(entries) WITH ORDINALITY entry LEFT JOIN cfdb._capped_values(entry.item_id, max_per) cap ON true) numbered
        GROUP BY place ORDER BY place
    LOOP
        IF entries[candidate.place].source <> 'pin' THEN
            FOREACH slot IN ARRAY candidate.slots LOOP
                candidate.place := CASE WHEN is_full[slot] IS NOT TRUE THEN candidate.place END;
            END LOOP;
            CONTINUE WHEN candidate.place IS NULL;
        END IF;
        kept := kept || entries[candidate.place];
        EXIT WHEN cardinality(kept) = size;
        FOR nth IN 1 .. cardinality(candidate.slots) LOOP
            slot := candidate.slots[nth];
            counts[slot] := coalesce(counts[slot], 0) + 1;
            is_full[slot] := counts[slot] >= candidate.mosts[nth];
            IF is_full[slot] AND coalesce(cardinality(capped), 0) < 100 THEN
                capped := capped || jsonb_build_object(candidate.attributes[nth], candidate.held[nth])
                                 || jsonb_build_object(candidate.attributes[nth], ARRAY[candidate.held[nth]]);
            END IF;
        END LOOP;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cfdb._is_behind(entry cfdb._ranked, bar cfdb._ranked) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT (-entry.score, entry.item_id COLLATE "C") > (-bar.score, bar.item_id) $$;

-- The pins that are on offer. By rating, each has its prediction.
CREATE OR REPLACE FUNCTION cfdb._pins(r cfdb._request, o cfdb._options) RETURNS cfdb._ranked[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pins cfdb._ranked[] := cfdb._first_offered(ARRAY(
        SELECT (id, NULL, 'pin')::cfdb._ranked FROM unnest(o.pin) WITH ORDINALITY pin (id, place) GROUP BY id ORDER BY min(place)), o, NULL);
BEGIN
    IF o.rank_by = 'rating' AND pins <> '{}' THEN
        o.among := ARRAY(SELECT item_id FROM unnest(pins));
        RETURN ARRAY(SELECT (item_id, score, 'pin')::cfdb._ranked FROM unnest(cfdb._rank_by_rating(r, o, cardinality(pins)))
                     ORDER BY array_position(o.among, item_id));
    END IF;
    RETURN pins;
END $$;

-- The first `size` items under the rules. It reads the ranking into a pool, in growing batches, until
-- enough of the pool is ahead of whatever is unread. Each batch is of the narrowest group that will do:
-- 1, the items with a rising tag; 2, those with no sinking tag; 3, all.
CREATE OR REPLACE FUNCTION cfdb._ruled(r cfdb._request, o cfdb._options, size integer)
RETURNS cfdb._ranked[] LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    pins cfdb._ranked[] := cfdb._pins(r, o);
    wanted integer := greatest(size, cardinality(pins) + 1);
    batch integer := 2 * wanted + 20;
    setback float8 := cfdb._filler_setback(r);
    rising text[];
    sinking text[];
    factors float8[];      -- for each group, the greatest of an item that is in no earlier one
    lasts cfdb._ranked[];  -- for each group, an entry that nothing unread is ahead of; null once all is read
    bars cfdb._ranked[];   -- the same under the boost
    reading integer;
    narrowed cfdb._options;
    least_worth float8;
    pool cfdb._ranked[];
    more cfdb._ranked[];
    best cfdb._ranked[];
BEGIN
    SELECT array_agg(key) FILTER (WHERE factor > 1), array_agg(key) FILTER (WHERE factor < 1),
           ARRAY[1, coalesce(max(factor) FILTER (WHERE factor < 1), 1)]
    INTO rising, sinking, factors FROM jsonb_each(o.boost), CAST(value AS float8) factor;
    factors := cfdb._boost_factor(coalesce(rising, '{}'), o.boost) || factors;

    r := cfdb._with_shortlist(r);
    IF o.freshness + o.diversity > 0 THEN  -- They change no score beyond these.
        SELECT array_agg((item_id, score, source)::cfdb._ranked ORDER BY score DESC),
               array_agg((item_id, plain, source)::cfdb._ranked ORDER BY plain DESC, item_id COLLATE "C")
        INTO pool, more FROM cfdb._boosted(r, o, batch);
        lasts := array_fill(more[greatest(batch, 100)], '{3}');
        o.freshness := 0;
        o.diversity := 0;
    ELSE
        pool := cfdb._first_offered(r.listed, o, greatest(batch, 50));
        lasts := array_fill(pool[cardinality(pool)], '{3}');
        IF cardinality(pool) < greatest(wanted, 10) THEN
            pool := cfdb._ranking(r, o, batch);
            lasts := array_fill(pool[batch], '{3}');
        END IF;
    END IF;
    least_worth := cfdb._least_worth(pool);
    LOOP
        bars := ARRAY(SELECT (item_id, cfdb._lifted(score, factor, least_worth, setback), source)::cfdb._ranked
                      FROM unnest(lasts, factors) last (item_id, score, source, factor));
        -- Clipped ratings tie, so they keep the order in which they were read.
        SELECT pins || array_agg(entry) FILTER (WHERE behind IS NULL), coalesce(min(behind), 3) INTO best, reading
        FROM (SELECT entry, CASE WHEN o.rank_by = 'rating' THEN NULL
                                 WHEN cfdb._is_behind(entry, bars[3]) THEN 3
                                 WHEN sinking IS NOT NULL AND cfdb._is_behind(entry, bars[2]) THEN 2
                                 WHEN rising IS NOT NULL AND cfdb._is_behind(entry, bars[1]) THEN 1 END AS behind
              FROM (SELECT (item_id, cfdb._lifted(score, factor, least_worth, setback), source)::cfdb._ranked AS entry, place
                    FROM (SELECT read.*, ordinality AS place,
                                 coalesce((SELECT cfdb._boost_factor(tags, o.boost) FROM cfdb.items
                                           WHERE o.boost IS NOT NULL AND item_id = read.item_id AND o.boost ?| tags), 1) AS factor
                          FROM unnest(pool) WITH ORDINALITY read
                          WHERE item_id NOT IN (SELECT item_id FROM unnest(pins)) OFFSET 0) weighed OFFSET 0) scored
              ORDER BY (entry).score DESC, CASE o.rank_by WHEN 'rating' THEN place END, (entry).item_id COLLATE "C") sorted;
        IF o.max_per IS NOT NULL THEN
            SELECT kept, capped INTO best, o.capped FROM cfdb._within_caps(best, o.max_per, wanted);
        END IF;
        EXIT WHEN cardinality(best) >= wanted OR lasts[3] IS NULL;

        batch := least(4 * batch, 1e8);
        narrowed := o;
        narrowed.exclude := o.exclude || ARRAY(SELECT item_id FROM unnest(pool));
        narrowed.lifted := CASE reading WHEN 1 THEN rising END;
        narrowed.exclude_tags := o.exclude_tags || CASE reading WHEN 2 THEN sinking END;
        more := cfdb._ranking(r, narrowed, batch);
        pool := pool || more;
        FOR nth IN 1 .. 3 LOOP
            IF nth = reading OR reading = 3 AND (more[batch] IS NULL OR cfdb._is_behind(more[batch], lasts[nth])) THEN
                lasts[nth] := more[batch];
            END IF;
        END LOOP;
    END LOOP;
    -- So that sorting by score keeps the pins in place. A rating stays what it is.
    FOR place IN 1 .. cardinality(pins) LOOP
        best[place].score := coalesce(best[place].score, coalesce(best[cardinality(pins) + 1].score, 0) + 1::float8 / place);
    END LOOP;
    RETURN best[:size];
END $$;

-- The rows of `explain` for the rules, given the item's score before them. One that keeps the item out
-- of the list adds 0.
CREATE OR REPLACE FUNCTION cfdb._rule_parts(r cfdb._request, o cfdb._options, target text, plain float8)
RETURNS TABLE (kind text, via text, contribution float8) LANGUAGE plpgsql STABLE AS $$
DECLARE
    tags text[] := coalesce((SELECT i.tags FROM cfdb.items i WHERE item_id = target), '{}');
    attributes jsonb := coalesce((SELECT i.attributes FROM cfdb.items i WHERE item_id = target), '{}');
    boosted text[] := ARRAY(SELECT DISTINCT tag FROM unnest(tags) tag WHERE o.boost ? tag ORDER BY 1);
    total float8 := plain;
    least_worth float8;
    depth integer;
    best cfdb._ranked[];
BEGIN
    RETURN QUERY SELECT 'where', NULL, 0::float8
                 WHERE o.condition IS NOT NULL AND NOT cfdb._meets(attributes, o.condition)
                 UNION SELECT 'exclude_tags', tag, 0 FROM unnest(tags) tag WHERE tag = ANY (o.exclude_tags);
    IF boosted <> '{}' THEN
        least_worth := cfdb._least_worth(cfdb._ranking(r, o, 10));
        FOR nth IN 1 .. cardinality(boosted) LOOP
            kind := 'boost';
            via := boosted[nth];
            contribution := cfdb._lifted(plain, cfdb._boost_factor(boosted[:nth], o.boost), least_worth, cfdb._filler_setback(r)) - total;
            total := total + contribution;
            RETURN NEXT;
        END LOOP;
    END IF;
    IF target = ANY (o.pin) THEN
        RETURN QUERY SELECT 'pin', NULL, CASE o.rank_by WHEN 'rating' THEN 0 ELSE score - total END
                     FROM unnest(cfdb._ruled(r, o, cardinality(o.pin))) WHERE item_id = target;
    ELSIF EXISTS (SELECT FROM cfdb._capped_values(target, o.max_per)) THEN
        FOREACH depth IN ARRAY '{20, 1000}'::integer[] LOOP
            best := cfdb._ruled(r, o, depth);
            EXIT WHEN (best[depth].score >= total) IS NOT TRUE;
        END LOOP;
        RETURN QUERY SELECT DISTINCT 'max_per', attribute, 0::float8
                     FROM unnest(best) entry, cfdb._capped_values(entry.item_id, o.max_per)
                     WHERE (entry.source = 'pin' OR entry.score >= total - 1e-9 * abs(total))
                       AND target NOT IN (SELECT item_id FROM unnest(best))
                       AND (attribute, value, most) IN (SELECT * FROM cfdb._capped_values(target, o.max_per))
                     GROUP BY attribute, value, most HAVING count(*) >= most;
    END IF;
END $$;
