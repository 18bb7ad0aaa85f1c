"""The HTTP server: a request's phases, the paths, the admin API and the process."""
