"""Batches side by side on a CPU's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")
MAX_WORKERS = 8
"""Past this the interpreter's lock limits the gain, and each batch in flight takes memory."""


def map_batches(
    function: Callable[[T], U], batches: Iterable[T], device: torch.device
) -> Iterator[U]:
    """`map`, in order and with no gradients, with a CPU's threads dealt out among the batches.

    A link is many small operations, and sorts and factorizations that use one core.
    """
    function, rest = torch.no_grad()(function), iter(batches)
    # Drawn with every thread, since the first draw may simulate a whole split.
    first = list(islice(rest, 2))
    if device.type != "cpu" or len(first) < 2:
        yield from map(function, chain(first, rest))
        return
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS)
    pending: deque[Future[U]] = deque()
    torch.set_num_threads(threads // workers)
    try:
        with ThreadPoolExecutor(workers) as pool:
            for batch in chain(first, rest):
                pending.append(pool.submit(function, batch))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)
