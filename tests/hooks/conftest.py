import sys
from itertools import count

import pytest

_names = count()


@pytest.fixture
def python_hook(tmp_path, monkeypatch):
    """Saves a module's source beside the config, and returns the entry for its `hook`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def save(source, **settings):
        module = f"hook_{next(_names)}"
        (tmp_path / f"{module}.py").write_text(f"import asyncio, sys, threading\n{source}")
        return {"python": f"{module}:hook", **settings}

    return save
