"""Writes the data set of "segbench multivector" to a folder.

The documents are WordNet's definitions (Princeton) and the queries its example sentences. Each has a vector from
all-MiniLM-L6-v2 for each of its tokens. NAME.fbin holds those end to end, and NAME.ibin says how many each text has.
"""

import sys
from pathlib import Path

import numpy as np
from encoders import exported, token_vectors
from recipes import wordnet
from vectors import unit, write

DOCUMENTS = 20_000
QUERIES = 300


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    definitions, examples, _ = wordnet()
    # The queries come last: make takes their counts to mean that the folder is whole.
    for name, texts in (("base", definitions[:DOCUMENTS]), ("queries", examples[:QUERIES])):
        found = dict(token_vectors(texts, "Xenova/all-MiniLM-L6-v2", exported))
        each = [found[at] for at in range(len(texts))]
        write(folder / f"{name}.fbin", unit(np.concatenate(each)))
        write(folder / f"{name}.ibin", np.array([[len(vectors)] for vectors in each]))


if __name__ == "__main__":
    main()
