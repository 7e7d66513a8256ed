"""The loop around the engine: observe, decide, commit, act."""
