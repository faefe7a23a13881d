"""Messages and progress bars."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rich import get_console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T", bound=Sequence[Any])


def counted(chunks: Iterable[T], total: int, description: str) -> Iterator[T]:
    """Pass `chunks` on under a bar that counts their samples. A log file gets no bar."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, transient=True, disable=not get_console().is_terminal) as progress:
        task = progress.add_task(description, total=total)
        for chunk in chunks:
            yield chunk
            progress.advance(task, len(chunk[0]))


def say(message: str) -> None:
    """Print one line as it is, with no markup."""
    get_console().print(message, markup=False, highlight=False, soft_wrap=True)
