"""The Lease that lets only one controller act."""
