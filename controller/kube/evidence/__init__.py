"""What bears on a failure and changes no decision: Warning Events, the state of a Kubernetes node, and who acted."""
