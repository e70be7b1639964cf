"""Roles that turn the Kafka topics of other systems into events."""
