"""Many workflows with known outcomes, while the controller is killed again and again."""
