"""The one error that a user can cause, and mend."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

T = TypeVar("T")


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the fix; the command prints it and exits 2."""


class Mistakes:
    """Collects the errors of checks that do not depend on each other, and raises them as one on leaving `with`."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._messages)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, InputError):
            self.add(str(error))
        elif error is not None:
            return
        if self._messages:
            raise InputError("\n".join(self._messages)) from None

    def add(self, message: str) -> None:
        if message not in self._messages:
            self._messages.append(message)

    def attempt(self, check: Callable[..., T], *arguments: Any) -> T:
        """What `check` returns. After a mistake that is None, which is of no use but within the `with` block."""
        try:
            return check(*arguments)
        except InputError as mistake:
            self.add(str(mistake))
            return None  # type: ignore[return-value]
