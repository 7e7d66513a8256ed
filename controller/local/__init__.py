"""The runtime that runs steps as processes on this machine."""
