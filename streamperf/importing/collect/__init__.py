"""Keeping a cluster current from a scheduler's own commands."""
