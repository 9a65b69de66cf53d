-- What is installed, and the oldest client that can use it.
CREATE OR REPLACE FUNCTION cfdb._version(OUT version integer, OUT oldest_client integer, OUT digest text)
LANGUAGE sql STABLE AS $$ SELECT @version@, @oldest_client@, '@digest@' $$;
