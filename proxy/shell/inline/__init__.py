"""Programs in other languages that are given on the command line, as in `python -c`."""
