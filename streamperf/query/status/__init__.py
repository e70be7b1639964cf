"""How a cluster is doing, and what to do about it."""
