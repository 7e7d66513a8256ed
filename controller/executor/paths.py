"""Where a helper finds what is mounted for it. Helpers import this, not protocol.py, which is slow to import."""

SECRETS_DIR = "/var/run/tiphys-secrets"
AGENT_CA_DIR = "/etc/ssl/certs/ca-certificates"  # Where Argo's agent has the Secret with more authorities.
TERMINATION_LOG = "/dev/termination-log"
