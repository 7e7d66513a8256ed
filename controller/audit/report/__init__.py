"""`tiphys report`: what the front end in `web/` shows of one workflow, and a self-contained HTML page of it."""
