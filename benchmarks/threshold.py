"""What `min_similarity` saves in the neighbor search, and the share of exact neighbors it keeps."""

from benchmarks import synthetic
from benchmarks.harness import seconds
from benchmarks.loading import as_matrix
from cfdb.neighbors.kernel.neighbors import find_neighbors

SIZE = 200_000, 40_000, 1_000_000
K, SHRINKAGE = 50, 10


def run():
    matrix = as_matrix(synthetic.generate(*SIZE, 0))[0]
    matrix.sort_indices()
    find_neighbors(matrix[:20_000], "cosine", K, SHRINKAGE)  # loads the compiled code
    found = []

    def search(least):
        found.append(
            len(find_neighbors(matrix, "cosine", K, SHRINKAGE, min_similarity=least).indices)
        )

    for least in (0, 0.3, 0.4, 0.5):
        took = seconds(search, least)
        # What is kept is a prefix of the exact list, so the ratio of the counts is the recall.
        print(f"min_similarity {least}: {took:.1f} s, recall {found[-1] / found[0]:.3f}")


if __name__ == "__main__":
    run()
