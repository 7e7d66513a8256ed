"""Admitting new, retried and adopted Workflows, and the queues that they may wait in first."""
