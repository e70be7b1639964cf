"""The books as one file, in the formats of other tools."""
