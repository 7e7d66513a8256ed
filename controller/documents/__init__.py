"""Reading YAML as Argo does, and checking it against the schema."""
