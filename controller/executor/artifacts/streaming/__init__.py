"""Moving content in chunks, several transfers at once, within a helper's memory and cores."""
