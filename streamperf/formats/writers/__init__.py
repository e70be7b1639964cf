"""Sealed attempts as the lines of other tools' files, a whole batch at a time."""
