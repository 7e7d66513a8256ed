"""Requests to the API server, and watches on it."""
