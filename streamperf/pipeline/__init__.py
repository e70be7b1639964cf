"""Files through the whole pipeline, with Kafka or without."""
