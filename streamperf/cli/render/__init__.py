"""The read model's values as text for a terminal."""
