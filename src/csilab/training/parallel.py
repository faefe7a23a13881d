"""Batches side by side on a CPU's cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
U = TypeVar("U")
MAX_WORKERS = 8
"""Past this the interpreter's lock limits the gain, and each batch in flight takes memory."""


def map_batches(function: Callable[[T], U], batches: Iterable[T]) -> Iterator[U]:
    """`map`, in order and with no gradients, with torch's threads dealt out among the batches.

    A link is many small operations, and sorts and factorizations that use one core.
    """
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS)
    pending: deque[Future[U]] = deque()
    torch.set_num_threads(threads // workers)
    try:
        with ThreadPoolExecutor(workers) as pool:
            for batch in batches:
                pending.append(pool.submit(torch.no_grad()(function), batch))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)
