"""Stated limits on input. The SQL functions are installed with the same numbers."""

MAX_ID_BYTES = 512
MAX_RESULTS = 10_000
MAX_NEIGHBORS = 1_000
MAX_LIST = 100_000
MAX_COORDINATES = 32  # of a factor vector; SQL writes out this many products
MAX_RULES = 1_000  # entries of boost, pin or max_per
# Squares of ratings, summed over any table, stay far inside a double.
MAX_RATING = 1e15
# A day inside the years 1 to 9999, so that a time stays within them in every zone.
FIRST_TIME, LAST_TIME = "0001-01-02 00:00+00:00", "9999-12-31 00:00+00:00"
# A compressed file, zip or workbook may expand to this many bytes plus this multiple of its size.
# Real tables shrink 3 to 50 times.
EXPANSION_BYTES, EXPANSION_FACTOR = 100_000_000, 200
MAX_JSON_DEPTH = 100

# About what one entry of a stored list takes: an id and a score.
ENTRY_BYTES = 24
