"""The workers' state as Kafka keeps it, for the engine and for readers."""
