"""The store that replicas share, on Redis or Valkey. Only this package imports redis-py."""
