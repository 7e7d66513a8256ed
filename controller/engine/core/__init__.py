"""What every rule uses: the context of a decision, and its limits."""
