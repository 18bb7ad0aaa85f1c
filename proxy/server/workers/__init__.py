"""One port served by several processes, which share their state through Redis."""

MARK = "_BACKSTAY_WORKER"
"""The variable that makes `serve` a worker. Its brief is then on its standard input."""
