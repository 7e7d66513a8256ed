"""Several controllers at work at once, on one PostgreSQL log. `docs/how-to/run-replicas.md` tells how."""
