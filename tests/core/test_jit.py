import numpy as np

from skytwin_core.utils.jit import jit


@jit(inline="always", cache=False)
def twice(value):
    return 2 * value


@jit(cache=False)
def plus_one(value):
    return value + 1


@jit(cache=False)
def both(value):
    return plus_one(twice(value))


def test_a_kernel_compiles_with_kernels_that_were_never_called():
    assert both(np.int64(20)) == 41
    assert len(both.signatures) == len(plus_one.signatures) == 1
    assert not twice.signatures, "it was not inlined"
