"""Questions about many runs, answered from the log's index, and from the events of the runs that it lacks."""
