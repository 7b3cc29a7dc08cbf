from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy

from geomsindy.jit import FLOAT, FLOATS, INT, INTS, Kernel, compile_evaluator, inline
from geomsindy.symbolic.graph import Graph

x, y = sympy.symbols("x y")


def evaluator(*expressions, symbols=(x, y)):
    graph = Graph(symbols)
    return compile_evaluator(graph, [graph.node(expr) for expr in expressions])


def test_loops_branches_and_variables():
    kernel = Kernel(INTS, INT)
    lengths, count = kernel.arguments
    with kernel.loop(0, count) as i:
        n, steps = kernel.variable(i + 1), kernel.variable(0)
        with kernel.repeat() as leave_if:
            leave_if(n.value.equals(1))
            n.value = (n.value % 2).equals(0).select(n.value // 2, 3 * n.value + 1)
            steps.value += 1
        lengths[i] = steps.value
        with kernel.when(steps.value > 10):
            kernel.finish(i + 1)
    collatz, found = kernel.compile(), np.zeros(9, dtype=np.int64)
    assert collatz(found, 0) == 0
    assert collatz(found, 9) == 7
    assert found.tolist() == [0, 1, 7, 2, 5, 8, 16, 0, 0]
    with pytest.raises(TypeError, match="int64"):
        collatz(np.zeros(9), 9)


def test_scalars_and_vectors_mix():
    graph = Graph([x, y])
    kernel = Kernel(FLOATS, FLOAT)
    data, factor = kernel.arguments
    (value,) = inline(kernel, graph, [graph.node(x * sympy.exp(y) + 1)], [data.load(0, 4), factor])
    data[4] = (np.float64(2) * value).sum()
    array = np.arange(5.0)
    kernel.compile()(array, 0.5)
    assert array[4] == pytest.approx(2 * (6 * np.exp(0.5) + 4), rel=1e-15)


@pytest.mark.parametrize("name", ["exp", "sin", "cos"])
def test_vector_functions_are_accurate(name):
    rng = np.random.default_rng(0)
    special = [0, np.inf, -np.inf, np.nan, 709.7, 710, -745, -746, 1e300, 1e-300]
    points = np.concatenate(
        [*(rng.uniform(-s, s, 5000) for s in (1, 30, 750, 2e6)), np.pi / 2 * np.arange(999), special]
    )
    found = evaluator(getattr(sympy, name)(x), symbols=[x])(points[None])[0]
    with np.errstate(all="ignore"):
        truth = getattr(np, name)(points)
    if name == "exp":
        truth[points < -1021.5 * np.log(2)] = 0  # What would be subnormal, or nearly, is flushed.
    finite = np.isfinite(truth)
    np.testing.assert_array_equal(found[~finite], truth[~finite])
    np.testing.assert_array_max_ulp(found[finite], truth[finite], 2)


def test_many_functions_in_one_kernel():
    points = np.linspace(-3, 3, 11)
    found = evaluator(*(sympy.sin(k * x) for k in range(1, 60)), symbols=[x])(points[None])
    np.testing.assert_allclose(found, np.sin(np.outer(range(1, 60), points)), atol=1e-15)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 100])
def test_any_count_and_strides(count):
    samples = np.random.default_rng(0).normal(size=(count, 2)).T
    for order in "CF":
        frame = np.zeros((4, count + 2), order=order)
        evaluator(x * y, y)(samples, out=frame[::2, 1:-1])
        np.testing.assert_array_equal(frame[::2, 1:-1], [samples[0] * samples[1], samples[1]])
        assert np.count_nonzero(frame) == 2 * count


def test_threads_compile_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: evaluator(x**k + y)(np.full((2, 1), 2.0)).item(), range(1, 13)))
    assert found == [2.0**k + 2 for k in range(1, 13)]
