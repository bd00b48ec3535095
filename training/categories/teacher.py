"""Writes what all-MiniLM-L6-v2 (Apache 2.0) makes of each English word that it knows, and of each built-in category.

pip install sentence-transformers
python training/categories/teacher.py build/teacher.npz
"""

import csv
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

TAXONOMY = Path(__file__).parents[2] / "matching" / "content" / "data" / "taxonomy.tsv"


def main(out: str) -> None:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    words = sorted(word for word in model.tokenizer.vocab if word.isascii() and word.isalpha() and len(word) > 2)
    with TAXONOMY.open(encoding="utf-8") as file:
        categories = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    texts = {
        "of_words": words,
        "of_names": [category["name"] for category in categories],
        "of_keywords": [f"{category['name']}: {category['keywords']}" for category in categories],
    }
    vectors = {name: model.encode(each, batch_size=256, normalize_embeddings=True) for name, each in texts.items()}
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    np.savez(out, words=words, **vectors)


if __name__ == "__main__":
    main(*sys.argv[1:])
