"""Keeps the caches: build, refresh, check and the worker."""
