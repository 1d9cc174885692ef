import numpy as np

from skytwin_core.utils.jit import interpreted, jit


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


def test_kernels_of_the_named_packages_run_uncompiled_until_the_block_ends():
    @jit(cache=False)
    def squared(value):
        return value * value

    with interpreted(__name__):
        assert squared(2**40) == 2**80
    assert not squared.signatures
    with interpreted("another"):
        assert squared(2**40) == 0, "a compiled integer has 64 bits"
