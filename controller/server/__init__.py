"""`tiphys serve` and `tiphys ui`: a read-only HTTP API over a log, and the web app.

A request passes through these, in order:

- `middleware` bounds its size and its time, and sets the headers that browsers go by.
- `access` asks Kubernetes, with the caller's own token, who that is and what they may see.
- `limits` gives each caller a share of the server.
- `scope` wraps the log's reader so that it shows only that. No route reads the log in any other way.
- `workers` replays runs in other processes, which can be killed.

A route gets all of this by taking `Getting` or `Listing` from `dependencies`.
"""
