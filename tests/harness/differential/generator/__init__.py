"""Seeded workflows that combine features."""
