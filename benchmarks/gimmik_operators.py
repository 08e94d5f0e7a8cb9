"""Make the operators that the gimmik space ships.

python benchmarks/gimmik_operators.py synthetic kernels/gimmik/operators/synthetic.npz
python benchmarks/gimmik_operators.py pyfr kernels/gimmik/operators/pyfr.npz    # needs pyfr, but no MPI
"""

import argparse
import io
import itertools
import zipfile

import numpy as np

POINTS = {
    "line": "gauss-legendre",
    "quad": "gauss-legendre",
    "tri": "williams-shunn",
    "hex": "gauss-legendre",
    "pri": "williams-shunn~gauss-legendre",
    "pyr": "gauss-legendre",
    "tet": "shunn-ham",
}
EXPRESSIONS = {"M0": "M0", "M3": "M3", "M6": "M6", "M132": "M1 - M3*M2", "M460": "M4 - M6*M0"}
SPARSE_EACH, DENSE = 40, 60
NONZEROS = (100, 7000)
# Small operators run near the speed of a copy with any kernel. The choice matters among large ones.
LARGE_UNROLLED, LARGE_DENSE = 160, 60
LARGE_NONZEROS = (1500, 12000)


def pyfr_operators(orders):
    from pyfr import shapes
    from pyfr.inifile import Inifile

    for element, order in itertools.product(list(POINTS)[1:], orders):
        settings = Inifile()
        settings.set("solver", "order", order)
        for kind, points in POINTS.items():
            settings.set(f"solver-elements-{kind}", "soln-pts", points)
            settings.set(f"solver-interfaces-{kind}", "flux-pts", points)
        shape = getattr(shapes, f"{element.title()}Shape")(None, settings)
        for name, expression in EXPRESSIONS.items():
            yield f"{element}-p{order}-{name}", shape.opmat(expression)


def synthetic_operators():
    """Each has kernels in GiMMiK, so that there is a choice. The sparse ones rise evenly in log nonzeros."""
    # Unlike a Generator's, this stream is the same in every NumPy release.
    random = np.random.RandomState(0)
    for kind in (_tensor, _blocks, _scattered):
        for number, wanted in enumerate(np.geomspace(*NONZEROS, SPARSE_EACH)):
            pattern = kind(random)
            while not 0.85 < pattern.sum() / wanted < 1.15:
                pattern = kind(random)
            # GiMMiK unrolls a matrix that is sparse or has few values.
            levels = _size(random, 3, 300 if pattern.mean() <= 0.15 else 27)
            yield f"{kind.__name__[1:]}-{number:02}", _filled(random, pattern, levels)
    for number in range(DENSE):
        yield f"dense-{number:02}", _filled(random, _dense(random), _size(random, 40, 300))
    for number, wanted in enumerate(np.geomspace(*LARGE_NONZEROS, LARGE_UNROLLED)):
        kind = random.choice([_product, _product, _product, _blocks, _scattered])
        pattern = kind(random)
        while not (0.85 < pattern.sum() / wanted < 1.15 and pattern.mean() <= 0.15):
            pattern = kind(random)
        yield f"large-{number:03}", _filled(random, pattern, _size(random, 8, 800))
    for number in range(DENSE, DENSE + LARGE_DENSE):
        pattern = np.ones(random.randint(32, 129, 2), bool)
        yield f"dense-{number:02}", _filled(random, pattern, _size(random, 40, 300))


def _filled(random, pattern, count):
    """The values recur in turn, as they do in a product of one-dimensional operators."""
    matrix = np.zeros(pattern.shape)
    matrix[pattern] = np.resize(random.uniform(-4, 4, count), pattern.sum())
    return matrix


def _size(random, low, high):
    return round(np.exp(random.uniform(np.log(low), np.log(high))))


def _shape(random, most, least=6):
    m = _size(random, least, most)
    return m, _size(random, max(least, m / 4), min(most, 4 * m))


def _tensor(random):
    """A dense operator along each direction of a grid, stacked or side by side."""
    sides = np.array([_size(random, 2, 24) for _ in range(random.randint(2, 4))])
    if sides.prod() > 250:
        return _tensor(random)
    to_faces = random.rand() < 0.5
    parts = []
    for along, side in enumerate(sides):
        before, after = (np.eye(int(each.prod())) for each in (sides[:along], sides[along + 1 :]))
        parts.append(np.kron(np.kron(before, np.ones((2 if to_faces else side, side))), after))
    pattern = np.vstack(parts) != 0
    return pattern.T if random.rand() < 0.5 else pattern


def _product(random):
    """The same on a larger grid, with any number of rows for each direction."""
    sides = np.array([_size(random, 3, 32) for _ in range(random.randint(2, 4))])
    if sides.prod() > 400:
        return _product(random)
    parts = []
    for along, side in enumerate(sides):
        before, after = (np.eye(int(each.prod())) for each in (sides[:along], sides[along + 1 :]))
        rows = _size(random, max(2, side / 3), 2 * side)
        parts.append(np.kron(np.kron(before, np.ones((rows, side))), after))
    pattern = np.vstack(parts) != 0
    return pattern.T if random.rand() < 0.5 else pattern


def _blocks(random):
    m, k = _shape(random, 400)
    count = random.randint(2, max(3, min(m, k) // 3))
    return (np.arange(m) * count // m)[:, None] == np.arange(k) * count // k


def _scattered(random):
    """Some rows and columns may be empty."""
    m, k = _shape(random, 400)
    return random.rand(m, k) < _size(random, 2, 40) / k


def _dense(random):
    return random.rand(*_shape(random, 128, least=12)) < random.choice([0.25, 0.5, 0.9, 1.0])


def save(operators, path):
    """An .npz without dates, so that the same operators give the same file."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, matrix in operators.items():
            stream = io.BytesIO()
            # Adding zero turns -0.0 into 0.0, which compresses better.
            np.save(stream, matrix + 0.0)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), stream.getvalue(), zipfile.ZIP_DEFLATED, 9)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("which", choices=["pyfr", "synthetic"])
    parser.add_argument("out")
    parser.add_argument("--orders", nargs="+", type=int, default=[2, 3, 4, 5], help="of PyFR's operators")
    arguments = parser.parse_args()
    operators = dict(pyfr_operators(arguments.orders) if arguments.which == "pyfr" else synthetic_operators())
    save(operators, arguments.out)
    print(f"{arguments.out}: {len(operators)} operators")


if __name__ == "__main__":
    main()
