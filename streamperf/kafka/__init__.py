"""Connections, topics and the plumbing that every role shares. No Faust."""
