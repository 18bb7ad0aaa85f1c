"""The fuzz targets. Each is a module with:

| name      | is                                                        |
| --------- | --------------------------------------------------------- |
| `check`   | a function of bytes, which raises only if it finds a fault |
| `seeds`   | the inputs to start from                                  |
| `SOURCES` | the code whose string literals make the dictionary        |

An input's first byte picks among a target's variants, and the rest is what is parsed.
"""

from importlib import import_module

NAMES = (
    *("framing", "frames", "streams", "answers", "extras"),
    *("requests", "forms", "histories", "translation"),
    *("config", "litellm", "shell", "scripts"),
)


def target(name):
    return import_module(f"{__name__}.{name}")
