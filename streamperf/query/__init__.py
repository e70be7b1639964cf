"""The one read model: jobs, their explanation, history and status, as typed values. It prints nothing."""
