"""Argo's own database, on PostgreSQL or MySQL: the archive, offloaded nodes and locks. It is not the event log."""
