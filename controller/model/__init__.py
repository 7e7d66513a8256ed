"""The data types: Argo's spec and status, the events, and the state that replaying them gives."""
