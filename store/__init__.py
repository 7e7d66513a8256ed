"""An append-only log of hash-chained streams. It knows nothing of workflows."""
