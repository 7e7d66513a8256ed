"""Tags and the condition languages."""
