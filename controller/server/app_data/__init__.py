"""What the app shows, worked out from events. It runs in the worker processes, so it takes histories and gives JSON."""
