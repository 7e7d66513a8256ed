"""Running CEL within limits. The other languages are translated to it."""
