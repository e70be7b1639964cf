"""The sink: the files, the database that keeps them exact, and reading both from other processes."""
