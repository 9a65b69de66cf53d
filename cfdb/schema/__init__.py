"""The tables, their migrations, and the installer of the SQL functions."""
