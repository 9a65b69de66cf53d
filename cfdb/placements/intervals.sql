-- An estimate with the ends of its 95% interval.
CREATE TYPE cfdb._estimate AS (mean float8, low float8, high float8);

-- Wilson's score interval, which holds up for rare events.
CREATE OR REPLACE FUNCTION cfdb._rate(hits float8, users float8) RETURNS cfdb._estimate
LANGUAGE sql IMMUTABLE AS $$
    SELECT hits / nullif(users, 0), greatest((middle - margin) / (users + z * z), 0), least((middle + margin) / (users + z * z), 1)
    FROM (VALUES (1.959964::float8)) normal (z),
         LATERAL (VALUES (hits + z * z / 2, z * sqrt(hits * (users - hits) / nullif(users, 0) + z * z / 4))) parts (middle, margin)
    WHERE users > 0
$$;

-- The normal interval of a mean over users. While they are all alike, nothing is known of the spread.
CREATE OR REPLACE FUNCTION cfdb._mean(total float8, squares float8, users float8) RETURNS cfdb._estimate
LANGUAGE sql IMMUTABLE AS $$
    SELECT mean, mean - margin, mean + margin
    FROM (VALUES (total / nullif(users, 0))) center (mean),
         LATERAL (VALUES (1.959964 * sqrt(nullif(greatest(squares - total * mean, 0), 0) / nullif(users * (users - 1), 0))))
             spread (margin)
$$;

-- a / b - 1, with an interval recovered from those of a and b (MOVER). For two normal intervals that is
-- Fieller's. It has no upper end while b may be 0.
CREATE OR REPLACE FUNCTION cfdb._lift(a cfdb._estimate, b cfdb._estimate) RETURNS cfdb._estimate
LANGUAGE sql IMMUTABLE AS $$
    SELECT a.mean / nullif(b.mean, 0) - 1,
           CASE WHEN a_low + b_high IS NOT NULL
                THEN greatest(a_low / nullif(product + sqrt(greatest(product ^ 2 - a_low * b_high, 0)), 0), 0) - 1 END,
           CASE WHEN b.low > 0 AND a_high IS NOT NULL
                THEN (product + sqrt(greatest(product ^ 2 - a_high * b_low, 0))) / nullif(b_low, 0) - 1 END
    FROM (VALUES (a.mean * b.mean, a.low * (2 * a.mean - a.low), a.high * (2 * a.mean - a.high),
                  b.low * (2 * b.mean - b.low), b.high * (2 * b.mean - b.high)))
         parts (product, a_low, a_high, b_low, b_high)
    WHERE a.mean >= 0 AND b.mean > 0
$$;
