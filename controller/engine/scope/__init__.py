"""Argo's variables, and evaluating `{{...}}` and conditions with them."""
