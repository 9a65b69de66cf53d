"""A collaborative-filtering recommender that lives in PostgreSQL."""
