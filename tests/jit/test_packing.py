import numpy as np
import pytest
import sympy

from geomsindy.jit import FLOATS, INTS, Kernel, Rows, compile_function, inline_packed
from geomsindy.symbolic.graph import Graph

z = sympy.symbols("z:7")
RING = list(zip(z, [*z[1:], z[0]], strict=True))
CASES = {
    "lattice": [sympy.exp(a - b) - sympy.exp(b - a) * 2.5 for a, b in RING],
    "nested": [sympy.sin(a + sympy.sin(b * sympy.cos(a))) / sympy.sqrt(a**2 + b**2) for a, b in RING],
    "unlike": [z[0], sympy.Integer(2), z[1] * z[2], z[1] * z[2], sympy.tanh(z[3]), 1 / z[4], sympy.Abs(z[5]) ** 1.3],
}


@pytest.mark.parametrize("lanes", [1, 2, 4, 8])
@pytest.mark.parametrize("case", CASES)
def test_packed_evaluation_matches_sympy(case, lanes):
    graph, kernel = Graph(z), Kernel(FLOATS, FLOATS)
    x, out = kernel.arguments
    nodes = [graph.node(expr) for expr in CASES[case]]
    for row, value in enumerate(inline_packed(kernel, graph, nodes, [x[i] for i in range(7)], lanes)):
        out[row * lanes] = value
    point, found = np.random.default_rng(0).normal(size=7), np.empty(8)
    kernel.compile()(point, found)
    np.testing.assert_allclose(found[:7], sympy.lambdify(z, CASES[case])(*point), rtol=1e-13)


def test_a_kernel_gathers_from_a_table_and_calls_another():
    graph = Graph(z[:2])
    product = compile_function(graph, [graph.node(z[0] * z[1])], 2)
    kernel = Kernel(INTS, FLOATS)
    indices, out = kernel.arguments
    table, rows = kernel.table(np.array([2.0, 3.0, 5.0, 7.0])), Rows(kernel, kernel.scratch(4), 2)
    for row in kernel.each(2, unrolled=1):
        rows[row] = table.gather(indices.load(2 * row, 2))
    kernel.call_kernel(kernel.value(product.address), rows.array, out, out)
    found = np.empty(2)
    kernel.compile()(np.array([3, 0, 2, 1]), found)
    assert found.tolist() == [35, 6]
