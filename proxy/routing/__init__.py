"""Which target is next, and what a failure means. Pure: time comes in as an argument."""
