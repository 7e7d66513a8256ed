"""`{{...}}` variables, which this package calls tags, and Argo's condition languages."""
