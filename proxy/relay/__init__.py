"""One request's life: failover, one attempt, and the writer to the client."""
