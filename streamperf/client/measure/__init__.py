"""Running a block or a command as a workunit, and measuring it."""
