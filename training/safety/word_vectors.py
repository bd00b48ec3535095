"""The words that brand safety knows, and what two pretrained models take each to mean."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH_WORDS, _OTHER_WORDS = "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"
_WORD = re.compile("[a-zßàáâãäçèéêëìíîïñòóôõöùúûüœąćęłńśźż]{2,}")


def english_words() -> set[str]:
    return set(filter(_WORD.fullmatch, AutoTokenizer.from_pretrained(_ENGLISH_WORDS).get_vocab()))


def spellings() -> dict[str, str]:
    """The whole words of three models' vocabularies, each as they spell it: German nouns have capitals."""
    starts = (piece[1:] for piece in AutoTokenizer.from_pretrained(MULTILINGUAL).get_vocab() if piece[0] == "▁")
    cased = {*starts, *AutoTokenizer.from_pretrained(_OTHER_WORDS).get_vocab()}
    known = {word.lower(): word for word in sorted(cased) if _WORD.fullmatch(word.lower()) and not word.isupper()}
    return {word: word for word in english_words()} | known


def multilingual_vectors(words: Sequence[str], cache: Path) -> np.ndarray:
    """The sentence model's embedding of each word or phrase alone. It takes minutes, so it is kept in `cache`."""
    known = dict(zip(*np.load(cache).values(), strict=True)) if cache.exists() else {}
    if new := sorted(set(words) - set(known)):
        tokenizer = AutoTokenizer.from_pretrained(MULTILINGUAL)
        model = AutoModel.from_pretrained(MULTILINGUAL, dtype=torch.bfloat16).eval()
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for word, ids in zip(new, tokenizer(new)["input_ids"], strict=True):
            by_length.setdefault(len(ids), []).append((word, ids))
        for alike in by_length.values():
            for start in range(0, len(alike), 256):
                batch, ids = zip(*alike[start : start + 256], strict=True)
                with torch.inference_mode():
                    states = model(torch.tensor(ids)).last_hidden_state
                known.update(zip(batch, states.float().mean(dim=1).half().numpy(), strict=True))
        np.savez(cache, words=list(known), vectors=list(known.values()))
    return np.array([known[word] for word in words], np.float32)


def wordllama_vectors(words: Sequence[str]) -> np.ndarray:
    """The sum of each word's token vectors, which is longer for a word that says more."""
    package = importlib.util.find_spec("wordllama")
    assert package
    folder = Path(str(package.origin)).parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizers" / "l2_supercat_tokenizer_config.json"))
    table = load_file(folder / "weights" / "l2_supercat_256.safetensors")["embedding.weight"].astype(np.float32)
    return np.array([table[word.ids].sum(axis=0) for word in tokenizer.encode_batch(words, add_special_tokens=False)])
