"""The rules of the templates that run no pod: steps, DAG, suspend and resource."""
