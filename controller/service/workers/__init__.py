"""The loop that runs each workflow: observe, decide, append, act."""
