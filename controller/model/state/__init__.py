"""The state, and the fold: the functions that apply events to it, in a live run and in a replay alike."""
