"""Text as a vector of meaning: WordLlama, or an ONNX sentence model. Each is loaded once in a process."""

import importlib.util
import json
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from safetensors.numpy import load_file
from scipy import sparse
from tokenizers import Tokenizer

from matching.content.settings import WORDLLAMA
from matching.content.vectors import unit
from matching.content.words import Texts
from matching.errors import InputError

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_TOKENS = 256
_REMEMBERED_TEXTS, _REMEMBERED_WORDS = 1 << 14, 1 << 18
_WORDS_AT_ONCE = 5_000  # the tokenizer's answer takes a kilobyte a word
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
    return _WordLlama() if embedding.lower() == WORDLLAMA else _SentenceModel(embedding)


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


class _SentenceModel:
    """A Sentence Transformers model, as its ONNX export."""

    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise InputError(f"--embedding {name} needs ONNX Runtime. Install `admatch[onnx]`.") from None
        graph = _model_file(name, "onnx/model.onnx") or _model_file(name, "model.onnx")
        tokenizer = graph and _model_file(name, "tokenizer.json")
        if not graph or not tokenizer:
            raise InputError(
                f"--embedding {name}: found no model.onnx with a tokenizer.json, in a folder or on the Hugging Face "
                f"hub. Check the name and the network, or use `{WORDLLAMA}`."
            )
        try:
            self.session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
            self.tokenizer = Tokenizer.from_file(tokenizer)
        except Exception as error:  # neither library has a narrower class
            raise InputError(f"--embedding {name}: the model cannot be loaded ({error}). Fetch it again.") from None
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(_MAX_TOKENS)
        pooling = _model_file(name, "1_Pooling/config.json")
        self.first_token = bool(pooling and json.loads(Path(pooling).read_bytes()).get("pooling_mode_cls_token"))
        self.vector = lru_cache(_REMEMBERED_TEXTS)(self._vector)  # the fit's sample is read again by the run
        self.size = len(self.vector("text"))

    def __call__(self, texts: Texts) -> np.ndarray:
        # One at a time: padding to a batch's longest text would change the last digits, and saves no time on a CPU.
        return np.array([self.vector(text) for text in texts.whole], np.float32).reshape(-1, self.size)

    def _vector(self, text: str) -> np.ndarray:
        tokens = self.tokenizer.encode(text.strip() or "?")
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {wanted.name: np.array([known[wanted.name]], np.int64) for wanted in self.session.get_inputs()}
        states = np.atleast_2d(self.session.run(None, inputs)[0][0])
        return states[0].copy() if self.first_token else states.mean(axis=0)


def _model_file(model: str, name: str) -> str | None:
    if (folder := Path(model).expanduser()).is_dir():
        return str(folder / name) if (folder / name).is_file() else None
    from huggingface_hub import errors, hf_hub_download

    try:
        return hf_hub_download(model, name)
    except (OSError, errors.HFValidationError, errors.EntryNotFoundError):
        return None
