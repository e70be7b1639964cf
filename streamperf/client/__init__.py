"""Publishing events, measuring work and subscribing to records. No Faust."""
