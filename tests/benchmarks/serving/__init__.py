"""How quickly the web app loads from a large log, and what its readers cost the controller."""
