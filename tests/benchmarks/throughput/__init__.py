"""Time whichever controller is running on the test cluster."""
