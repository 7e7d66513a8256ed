"""What runs inside pods."""
