"""Methods that count tokens."""
