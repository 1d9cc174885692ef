import tracemalloc
from contextlib import contextmanager


@contextmanager
def within_mib(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most * 2**20
    finally:
        tracemalloc.stop()
