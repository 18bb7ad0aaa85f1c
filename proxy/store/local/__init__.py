"""The store of a single process: memory, with SQLite behind it."""
