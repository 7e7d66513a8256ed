"""Where a run's time went. `run_timing.py` gives each node's stages, and `critical_path.py` those that the run awaited.

Nothing here imports the engine, since `tiphys diff` has to start quickly.
"""
