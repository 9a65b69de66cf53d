CREATE OR REPLACE FUNCTION cfdb._add_built_in_kinds() RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cfdb.kinds (kind, weight, hides)
    VALUES ('view', 1, false), ('click', 1, false), ('cart', 3, false), ('like', 6, true), ('purchase', 6, true),
           ('dislike', -12, true), ('return', 0, false)
    ON CONFLICT DO NOTHING
$$;

SELECT cfdb._add_built_in_kinds();

-- Adds a kind of event or changes it. Fields left null keep their value; a new kind starts as a view.
CREATE OR REPLACE FUNCTION cfdb.put_kind(kind text, weight float8 DEFAULT NULL, hides boolean DEFAULT NULL)
RETURNS void LANGUAGE sql @definer@ AS $$
    SELECT cfdb._check_range(coalesce(weight, 1), -1e6, 1e6, 'weight'),
           CASE WHEN kind = 'return' THEN cfdb._refuse('a return undoes a purchase, and has no weight of its own') END;
    INSERT INTO cfdb.kinds AS known (kind, weight, hides)
    VALUES (cfdb._checked_id(kind, 'kind'), coalesce(weight, 1), coalesce(hides, false))
    ON CONFLICT ON CONSTRAINT kinds_pkey DO UPDATE
    SET weight = coalesce(put_kind.weight, known.weight), hides = coalesce(put_kind.hides, known.hides)
    WHERE put_kind.weight <> known.weight OR put_kind.hides <> known.hides;
$$;

CREATE OR REPLACE FUNCTION cfdb._note_kind() RETURNS trigger
LANGUAGE plpgsql @definer@ AS $$
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        -- A data-only dump brings the built-in kinds along.
        DELETE FROM cfdb.kinds WHERE kind = NEW.kind AND cfdb._restoring();
    ELSIF NOT cfdb._restoring() AND EXISTS (SELECT FROM cfdb.events) THEN
        PERFORM cfdb._log_notice('all_events', 'item', '{""}');
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER restore_kind BEFORE INSERT ON cfdb.kinds FOR EACH ROW EXECUTE FUNCTION cfdb._note_kind();
CREATE OR REPLACE TRIGGER log_kind AFTER INSERT OR UPDATE OR DELETE ON cfdb.kinds
FOR EACH ROW EXECUTE FUNCTION cfdb._note_kind();
CREATE OR REPLACE TRIGGER log_truncate AFTER TRUNCATE ON cfdb.kinds EXECUTE FUNCTION cfdb._note_kind();

-- How many events there are of each kind, exactly.
CREATE OR REPLACE VIEW cfdb._live_kind_totals AS
SELECT kind, sum(n)::bigint AS n
FROM (SELECT EXISTS (SELECT FROM cfdb._notices WHERE kind = 'all_events') AS outdated) totals, LATERAL (
    SELECT kind, n FROM cfdb._kind_totals WHERE NOT outdated
    UNION ALL SELECT kind, n FROM cfdb._event_log WHERE NOT outdated
    UNION ALL SELECT kind, 1 FROM cfdb.events WHERE outdated) parts
GROUP BY kind HAVING sum(n) <> 0;
