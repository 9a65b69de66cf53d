"""Files and DataFrames into tables."""
