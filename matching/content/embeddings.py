"""Text as a vector of meaning: WordLlama, or a sentence model. Each is loaded once in a process."""

import importlib.util
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from safetensors.numpy import load_file
from scipy import sparse
from tokenizers import Tokenizer

from matching.content.settings import WORDLLAMA
from matching.content.vectors import unit
from matching.content.words import Texts, cut

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REMEMBERED_WORDS = 1 << 18
_WORDS_AT_ONCE = 5_000  # the tokenizer's answer takes a kilobyte a word
_TRANSLATIONS = (  # no word of a sentence looks like its translation
    ("the horse runs fast", "we buy cheap vegetables", "she is afraid of the dark", "my bicycle was stolen"),
    ("das Pferd läuft schnell", "wir kaufen billiges Gemüse", "sie hat Angst im Finstern", "mein Fahrrad ist geklaut"),
    ("le cheval court vite", "nous achetons des légumes", "elle a peur du noir", "on a volé mon vélo"),
)
_LOADING = threading.Lock()


def embed(embedding: str, texts: Texts) -> np.ndarray:
    """A unit vector for each text, or zeros for one with no words."""
    with _LOADING:
        model = _loaded(embedding)
    return unit(model(texts) * (np.diff(texts.bags.indptr) > 0)[:, None])


def word_vectors(words: pl.Series) -> np.ndarray:
    """WordLlama's vector of each word. A word that says more has a longer one."""
    with _LOADING:
        model = _loaded(WORDLLAMA)
    assert isinstance(model, _WordLlama)
    return model.of_words(words)


@cache
def _loaded(embedding: str) -> Callable[[Texts], np.ndarray]:
    if embedding.lower() == WORDLLAMA:
        return _WordLlama()
    from matching.content.sentence_models import SentenceModel

    return SentenceModel(embedding)


@cache
def is_multilingual(embedding: str) -> bool:
    """Whether the model finds the English for each of a few sentences, whatever its name says."""
    if embedding.lower() == WORDLLAMA:
        return False
    english, *others = (embed(embedding, cut(pl.Series(sentences))) for sentences in _TRANSLATIONS)
    return all(((other @ english.T).argmax(axis=1) == np.arange(len(english))).all() for other in others)


class _WordLlama:
    """The sum of a text's token vectors. Order does not matter to it, so each distinct word is tokenised once."""

    def __init__(self) -> None:
        # Importing the package would set the root logger to INFO for the whole program; only its files are needed.
        package = importlib.util.find_spec(WORDLLAMA)
        assert package
        folder = Path(str(package.origin)).parent
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizers" / "l2_supercat_tokenizer_config.json"))
        self.vectors = load_file(folder / "weights" / "l2_supercat_256.safetensors")["embedding.weight"].astype("f4")
        self.known = pl.DataFrame(schema={"word": pl.String, "tokens": pl.List(pl.Int32)})

    def __call__(self, texts: Texts) -> np.ndarray:
        weights = texts.bags.copy()
        weights.data = 1 + np.log(weights.data)
        return weights @ self.of_words(texts.words)

    def of_words(self, words: pl.Series) -> np.ndarray:
        tokens = self._tokens(words)
        ids = tokens.explode().drop_nulls().to_numpy()
        starts = np.r_[0, tokens.list.len().cum_sum()]
        spelling = sparse.csr_array((np.ones(len(ids), np.float32), ids, starts), (len(tokens), len(self.vectors)))
        return spelling @ self.vectors

    def _tokens(self, words: pl.Series) -> pl.Series:
        """A list for each word. Another thread may replace `known` meanwhile, which only costs the work again."""
        wanted, known = words.to_frame("word"), self.known
        found = [known]
        for new in wanted.join(known, on="word", how="anti").iter_slices(_WORDS_AT_ONCE):
            encoded = self.tokenizer.encode_batch_fast(new["word"].to_list(), add_special_tokens=False)
            # Arrow takes in Python's lists many times faster than Polars does.
            tokens = pa.array([word.ids for word in encoded], pa.list_(pa.int32()))
            found.append(new.with_columns(tokens=pl.Series(tokens)))
        known = pl.concat(found, rechunk=True)
        if len(known) <= _REMEMBERED_WORDS:
            self.known = known
        return wanted.join(known, on="word", how="left", maintain_order="left")["tokens"]
