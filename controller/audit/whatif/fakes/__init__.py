"""What answers a simulated workflow's requests, in place of a cluster."""
