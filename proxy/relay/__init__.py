"""One request's life: the ladder of attempts, one attempt, and the writer to the client."""
