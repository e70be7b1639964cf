"""Reading the derived topics."""
