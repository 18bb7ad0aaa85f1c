import threading

import pytest


@pytest.fixture
def threads(monkeypatch):
    """Spies on a step, and gives the threads that it has run on."""

    def watch(owner, name):
        seen, method = [], getattr(owner, name)

        def noted(*arguments, **options):
            seen.append(threading.current_thread())
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, noted)
        return seen

    return watch
