"""Which session a request belongs to, and what its client was sent. Pure."""
