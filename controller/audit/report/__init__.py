"""One workflow as a page that needs nothing but a browser."""
