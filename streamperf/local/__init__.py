"""Everything on one machine: Kafka, the roles as child processes, and a simulated cluster."""
