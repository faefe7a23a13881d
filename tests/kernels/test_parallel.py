import time

import pytest
import torch

from csilab.kernels.parallel import map_batches

CPU = torch.device("cpu")


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_results_keep_their_order_and_few_batches_are_in_flight(three_threads):
    drawn = []

    def slow_at_first(number):
        time.sleep(0.02 * (number < 2))
        return number, torch.is_grad_enabled()

    results = map_batches(slow_at_first, (drawn.append(n) or n for n in range(50)), CPU)
    assert next(results) == (0, False) and len(drawn) <= 7
    assert list(results) == [(number, False) for number in range(1, 50)]
    assert torch.get_num_threads() == 3


def test_the_first_batches_are_drawn_with_every_thread(three_threads):
    threads = (torch.get_num_threads() for _ in range(4))
    found = map_batches(lambda drawn: (drawn, torch.get_num_threads()), threads, CPU)
    assert list(found) == [(3, 1), (3, 1), (1, 1), (1, 1)]


def test_an_error_reaches_the_caller_and_the_threads_come_back(three_threads):
    with pytest.raises(ZeroDivisionError):
        list(map_batches(lambda number: 1 / number, [1, 0, 2], CPU))
    assert torch.get_num_threads() == 3
