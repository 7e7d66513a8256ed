"""What the operator restricts, protects or preserves, and how that is enforced."""
