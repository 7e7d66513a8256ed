"""From a Workflow that has no worker to one that has, and the queues that it may wait in."""
