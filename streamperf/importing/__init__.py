"""Files to checked events, and on to Kafka: opening, following, pacing and publishing."""
