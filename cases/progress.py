"""Lets long work say how far it is, to whoever is listening."""

from collections.abc import Callable
from contextvars import ContextVar

type Listener = Callable[[str, int, int], None]
LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(stage: str, done: int = 0, total: int = 1) -> None:
    if listener := LISTENER.get():
        listener(stage, done, total)
