"""Accepted differences in the course that a workflow takes."""

from tests.harness.differential.accepted.course import attempts, dags, hooks, loops, unfinished, values

RULES = hooks.RULES | loops.RULES | dags.RULES | attempts.RULES | values.RULES | unfinished.RULES
