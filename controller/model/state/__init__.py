"""The state that events lead to."""
