"""Creating, watching, stopping and releasing pods."""
