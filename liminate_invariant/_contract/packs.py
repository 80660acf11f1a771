"""Domain packs, reduced to the words that they add. Their adapters are never started."""

import dataclasses
import hashlib
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple

from liminate import DomainPack
from liminate.vocabulary import activate_pack_words, deactivate_all_pack_words
from pydantic import InstanceOf

from liminate_coverage import CoverageError, read_json

from .._models.errors import ContractError
from .._models.validation import Text, Wanted, checked
from .compile.source import read_file

# The engine keeps pack words in one table for the whole process.
_WORDS_LOCK = threading.Lock()

_Packs = Annotated[list[Any], Wanted("a list of packs, even for one")]
_PackSource = Annotated[
    InstanceOf[DomainPack] | InstanceOf[Mapping[str, Any]] | Text | InstanceOf[os.PathLike[str]],
    Wanted("a DomainPack, a dict or the path of a JSON file"),
]


class Pack(NamedTuple):
    """The words that a domain pack adds to the language."""

    name: str
    verbs: tuple[Any, ...]
    nouns: tuple[str, ...]
    live_values: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        """Its name, and a hash that differs if its words do."""
        verbs = [dataclasses.astuple(verb) for verb in self.verbs]
        words = json.dumps([verbs, self.nouns, self.live_values], default=str)
        return f"{self.name} {hashlib.sha256(words.encode()).hexdigest()[:16]}"


def load_packs(given: Iterable[Any] | None) -> tuple[Pack, ...]:
    if given is None:
        return ()
    return tuple(map(_load, checked(_Packs, given, "domain_packs")))


@contextmanager
def pack_words_active(packs: tuple[Pack, ...]) -> Iterator[None]:
    """While the block runs, the engine's parser knows the words of these packs and no others."""
    with _WORDS_LOCK:
        deactivate_all_pack_words()
        try:
            for pack in packs:
                activate_pack_words(list(pack.verbs), list(pack.nouns), pack_name=pack.name)
            yield
        finally:
            deactivate_all_pack_words()


def _load(given: Any) -> Pack:
    if isinstance(given, Pack):
        return given
    checked(_PackSource, given, "A domain pack")
    try:
        pack = given if isinstance(given, DomainPack) else _from_json(given)
        nouns = tuple(word for word, category in pack.vocabulary() if category == "noun")
        live = tuple(declared.name for declared in pack.declarations())
        loaded = Pack(pack.name(), tuple(pack.verbs()), nouns, live)
        hash(loaded)  # A pack is part of a cache's key, so one that cannot be hashed is refused.
    except ContractError:
        raise
    except Exception as error:  # The engine's loader raises whatever a malformed pack leads to.
        where = ""
        if isinstance(given, str | os.PathLike):
            where = f" {os.fspath(given)}"
        why = str(error)
        if isinstance(error, KeyError):
            why = f"it lacks the key {error}"
        raise ContractError(f"The domain pack{where} cannot be loaded: {why}") from error
    return loaded


def _from_json(given: Any) -> Any:
    from liminate.cli import load_pack_from_path

    config = given if isinstance(given, Mapping) else _read(given)
    if not isinstance(config, Mapping):
        raise ValueError("it is not a JSON object")
    return load_pack_from_path(json.dumps(dict(config)))


def _read(path: Any) -> Any:
    try:
        return read_json(read_file(path, "domain pack").encode())
    except CoverageError as error:
        raise ValueError(error.message) from None
