"""The join, the counters and the timers. Pure: no Kafka, file or clock."""
