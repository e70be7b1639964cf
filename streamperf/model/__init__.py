"""Events and records as typed structs, and their wire encoding."""
