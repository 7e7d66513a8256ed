"""The rules of the templates that run a pod."""
