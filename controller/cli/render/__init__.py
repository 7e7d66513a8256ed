"""Writing to the terminal, and reading answers from it."""
