"""Connections, the async bridge, COPY and vacuum."""
