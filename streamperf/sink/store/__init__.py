"""The books as columns: tables of attempts, jobs and minutes, in Parquet segments that `sink.db` names."""
