"""A Sentence Transformers model from a folder or the Hugging Face hub, read as that library reads it.

It runs as its ONNX export, or else, if it is a BERT, from its safetensors weights in NumPy. PyTorch is not needed.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy import special
from tokenizers import Encoding, Tokenizer

from matching.content.words import Texts
from matching.errors import InputError

Encoder = Callable[[Encoding], np.ndarray]
"""From tokens to a state for each, or to one vector for the text if the model pools them itself."""

_MAX_TOKENS = 256  # for a model that states no limit
_REMEMBERED_TEXTS = 1 << 14
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "mean": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / len(states) ** 0.5,
    "weightedmean": lambda states: np.average(states, axis=0, weights=np.arange(1, len(states) + 1)),
    "lasttoken": lambda states: states[-1],
}
_OLD_POOLING_SUFFIXES = ("", "_token", "_tokens")  # pooling_mode_cls_token, pooling_mode_mean_tokens and so on
_POSITIONS_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"Identity": np.asarray, "Tanh": np.tanh}


class SentenceModel:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._load()
        except InputError:
            raise
        except Exception as error:  # ONNX Runtime, tokenizers and safetensors have no narrower class
            raise self._refusal(f"the model cannot be loaded ({error}). Fetch it again.") from None

    def __call__(self, texts: Texts) -> np.ndarray:
        # One at a time: padding to a batch's longest text would change the last digits, and saves no time on a CPU.
        return np.array([self.vector(text) for text in texts.whole], np.float32).reshape(-1, self.size)

    def _load(self) -> None:
        tokenizer = self._file("tokenizer.json")
        if not tokenizer:
            raise self._refusal("found no tokenizer.json, in a folder or on the hub. Check the name and the network.")
        config, transformer = self._json("config.json"), self._json("sentence_bert_config.json")
        self.encoder = self._encoder(config)
        self.tokenizer = Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        stated = transformer.get("max_seq_length") or self._json("tokenizer_config.json").get("model_max_length")
        positions = config.get("max_position_embeddings", 1 << 13) - _first_position(config)
        self.tokenizer.enable_truncation(int(min(stated or _MAX_TOKENS, positions)))
        self.lower_case = bool(transformer.get("do_lower_case"))

        described = self._json("config_sentence_transformers.json")
        prompts = described.get("prompts") or {}
        names = (described.get("default_prompt_name"), "document", "passage", "corpus")
        self.prompt = next((prompts[name] for name in names if name in prompts), "")

        modules = self._json("modules.json") or [{"type": "Pooling", "path": "1_Pooling"}]
        folders = [(module["type"].rpartition(".")[2], module["path"]) for module in modules]
        if unknown := {kind for kind, _ in folders} - {"Transformer", "Pooling", "Dense", "Normalize"}:
            raise self._refusal(f"admatch cannot run its {min(unknown)} module. Choose another model.")
        pooling = self._json(f"{dict(folders).get('Pooling', '1_Pooling')}/config.json")
        self.poolings = [_POOLINGS[mode] for mode in _pooling_modes(pooling)]
        self.unpooled = 0 if pooling.get("include_prompt", True) else self._prompt_tokens()
        self.layers = [self._dense(folder) for kind, folder in folders if kind == "Dense"]
        self.vector = lru_cache(_REMEMBERED_TEXTS)(self._vector)  # the fit's sample is read again by the run
        self.size = len(self.vector("text"))

    def _vector(self, text: str) -> np.ndarray:
        text = self.prompt + (text.strip() or "?")
        states = self.encoder(self.tokenizer.encode(text.lower() if self.lower_case else text))
        if states.ndim == 1:
            return states
        vector = np.concatenate([pool(states[min(self.unpooled, len(states) - 1) :]) for pool in self.poolings])
        for layer in self.layers:
            vector = layer(vector)
        return vector

    def _prompt_tokens(self) -> int:
        """With the special token before it, but not the one after."""
        special_tokens = self.tokenizer.encode(self.prompt).special_tokens_mask
        return len(special_tokens) - special_tokens[-1] if self.prompt else 0

    def _encoder(self, config: dict[str, Any]) -> Encoder:
        is_bert = [config.get(key) for key in ("model_type", "hidden_act")] == ["bert", "gelu"]
        is_bert &= config.get("position_embedding_type", "absolute") == "absolute"
        has_runtime = find_spec("onnxruntime") is not None
        if has_runtime and (graph := self._file("onnx/model.onnx") or self._file("model.onnx")):
            return _onnx(graph, _first_position(config))
        if is_bert and (weights := self._file("model.safetensors")):
            return _Bert(weights, config)
        if not has_runtime:
            raise self._refusal("it needs ONNX Runtime. Install `admatch[onnx]`.")
        raise self._refusal("found no model.onnx, nor a BERT's model.safetensors. Export it to ONNX.")

    def _dense(self, folder: str) -> Callable[[np.ndarray], np.ndarray]:
        activation = self._json(f"{folder}/config.json").get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS or not (file := self._file(f"{folder}/model.safetensors")):
            raise self._refusal(f"admatch cannot run its module {folder}. Choose another model.")
        weights, activate = load_file(file), _ACTIVATIONS[activation]
        return lambda vector: activate(weights["linear.weight"] @ vector + weights.get("linear.bias", 0))

    def _json(self, name: str) -> Any:
        file = self._file(name)
        return json.loads(Path(file).read_bytes()) if file else {}

    def _file(self, name: str) -> str | None:
        if (folder := Path(self.name).expanduser()).is_dir():
            return str(folder / name) if (folder / name).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return hf_hub_download(self.name, name)
        except (OSError, errors.HFValidationError, errors.EntryNotFoundError, errors.HfHubHTTPError):
            return None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"--embedding {self.name}: {reason}")


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    """Newer versions of Sentence Transformers save one mode or a list, and older ones a flag for each."""
    if modes := config.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else modes
    flags = {mode: [f"pooling_mode_{mode}{suffix}" for suffix in _OLD_POOLING_SUFFIXES] for mode in _POOLINGS}
    return [mode for mode in _POOLINGS if any(map(config.get, flags[mode]))] or ["mean"]


def _first_position(config: dict[str, Any]) -> int:
    return config.get("pad_token_id", 1) + 1 if config.get("model_type") in _POSITIONS_AFTER_PADDING else 0


def _onnx(graph: str, first_position: int) -> Encoder:
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    types = {given.name: np.int32 if given.type == "tensor(int32)" else np.int64 for given in session.get_inputs()}
    outputs = [output.name for output in session.get_outputs()]
    wanted = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def encode(tokens: Encoding) -> np.ndarray:
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        known["position_ids"] = list(range(first_position, first_position + len(tokens)))
        if unknown := types.keys() - known.keys():
            raise ValueError(f"it asks for {min(unknown)}, which is no input of a sentence model")
        return session.run([wanted], {name: np.array([known[name]], kind) for name, kind in types.items()})[0][0]

    return encode


class _Bert:
    """Devlin et al., "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding", 2019."""

    def __init__(self, file: str, config: dict[str, Any]) -> None:
        stored = load_file(file)
        self.weights = {name.removeprefix("bert."): stored[name].astype("f4", copy=False) for name in stored}
        self.layers, self.heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.epsilon = config.get("layer_norm_eps", 1e-12)

    def __call__(self, tokens: Encoding) -> np.ndarray:
        words, positions, types = (
            self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
        )
        states = words[tokens.ids] + positions[: len(tokens)] + types[tokens.type_ids]
        states = self._normalised(states, "embeddings")
        for number in range(self.layers):
            layer = f"encoder.layer.{number}"
            attended = self._linear(self._attention(states, layer), f"{layer}.attention.output.dense")
            states = self._normalised(states + attended, f"{layer}.attention.output")
            inner = self._linear(states, f"{layer}.intermediate.dense")
            inner *= special.ndtr(inner)  # GELU
            states = self._normalised(states + self._linear(inner, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attention(self, states: np.ndarray, layer: str) -> np.ndarray:
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{part}").reshape(len(states), self.heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        shares = special.softmax(query @ key.swapaxes(1, 2) / query.shape[2] ** 0.5, axis=2)
        return (shares @ value).swapaxes(0, 1).reshape(states.shape)

    def _linear(self, states: np.ndarray, name: str) -> np.ndarray:
        return states @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def _normalised(self, states: np.ndarray, name: str) -> np.ndarray:
        states = states - states.mean(axis=1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(axis=1, keepdims=True) + self.epsilon)
        return states * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]
