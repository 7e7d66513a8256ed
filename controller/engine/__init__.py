"""The rules. Pure: time and the world arrive as observations, and effects leave as decisions."""
