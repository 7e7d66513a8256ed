"""Building the manifest of a step's pod."""
