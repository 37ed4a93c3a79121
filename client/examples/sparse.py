"""COO to CSR with duplicates summed, and a matrix-vector product, checked against SciPy."""

import argparse

import numpy as np
import scipy.sparse

from common import connect, milliseconds


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="the matrix's rows and columns")
    size = parser.parse_args(arguments).size
    random = np.random.default_rng(0)
    # Crowded into a corner, so that some entries repeat and some rows are empty.
    rows, columns = (size * random.random((2, 8 * size)) ** 4).astype(np.int32)
    values, vector = random.random(len(rows)), random.random(size)

    def convert_in_scipy() -> scipy.sparse.csr_array[np.float64]:
        return scipy.sparse.coo_array((values, (rows, columns)), shape=(size, size)).tocsr()

    with connect() as client:
        coo = client.upload((rows, columns, values))
        row, column, value = client.sort(coo, by=coo[:2])
        (row, column), value = client.reduce_by_key((row, column), value)
        used, lengths = client.reduce_by_key(row, row, "size")
        starts = client.scatter(lengths, used + 1, into=client.constant(size + 1, 0)).cumsum()
        indptr, indices, data = client.keep((starts, column, value))

        x = client.upload(vector)
        product = client.reduce(data * x[indices], offsets=indptr).fill_null(0)

        matrix = convert_in_scipy()
        np.testing.assert_array_equal(indptr.fetch(), matrix.indptr)
        np.testing.assert_array_equal(indices.fetch(), matrix.indices)
        np.testing.assert_allclose(data.fetch(), matrix.data, rtol=1e-10)
        np.testing.assert_allclose(product.fetch(), matrix @ vector, rtol=1e-10)
        print(f"{len(rows):,} entries became {len(data):,}; the CSR and the product match SciPy")
        for name, ours, theirs in (
            ("COO to CSR", lambda: client.keep((starts, column, value)), convert_in_scipy),
            ("the product", product.keep, lambda: matrix @ vector),
        ):
            print(
                f"{name}: {milliseconds(ours):.2f} ms, and {milliseconds(theirs, 3):.2f} in SciPy"
            )


if __name__ == "__main__":
    main()
