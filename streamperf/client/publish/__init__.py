"""Sending events: the publishers, their queue and the spool."""
