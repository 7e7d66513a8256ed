"""Runs generated workflows under Argo and under Tiphys, and compares what came of them."""
