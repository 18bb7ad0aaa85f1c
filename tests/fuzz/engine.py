"""Runs one target under atheris: `python -m tests.fuzz.engine NAME FOLDER [LIBFUZZER FLAGS]`."""

import hashlib
import random
import sys
from importlib import import_module
from pathlib import Path

import atheris

from tests.fuzz.mutation import mutated, words_in
from tests.fuzz.targets import target


def main(name, folder, *flags):
    with atheris.instrument_imports(include=["proxy"], exclude=["proxy.simulator"]):
        module = target(name)
        for late in ("javascript", "powershell.reader"):  # Else loaded too late to be followed.
            import_module(f"proxy.shell.{late}")

    corpus, dictionary, words = (
        Path(folder, "corpus"),
        Path(folder, "dict"),
        words_in(module.SOURCES),
    )
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in module.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in it.encode(errors="replace")) for it in words)
    dictionary.write_text("".join(f'"{each}"\n' for each in escaped if len(each) <= 4 * 64))

    def mutate(data, longest, seed):
        chance = random.Random(seed)
        changed = mutated(data, chance, words) if chance.random() < 0.75 else None
        return changed if changed and len(changed) <= longest else atheris.Mutate(data, longest)

    def check(data):
        try:
            module.check(data)
        except Exception:  # atheris can exit on one before libFuzzer has kept its input.
            Path(folder, f"crash-{hashlib.sha1(data).hexdigest()}").write_bytes(data)
            raise

    arguments = [name, str(corpus), f"-dict={dictionary}", f"-artifact_prefix={folder}/", *flags]
    atheris.Setup(arguments, check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
