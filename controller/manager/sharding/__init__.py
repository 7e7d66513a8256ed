"""Several controllers at work at once, on one PostgreSQL log. `docs/replicas.md` tells how."""
