"""`tiphys report`: one workflow as a self-contained HTML page. The files in `assets/` need no build step."""
