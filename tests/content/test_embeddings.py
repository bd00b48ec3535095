import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from matching.content.embeddings import embed
from matching.content.words import cut
from matching.errors import InputError

WORDS = {"?": [0, 0, 1], "golf": [1, 0, 0], "wine": [0, 1, 0]}


def embedded(embedding, *texts):
    return embed(str(embedding), cut(pl.Series(texts), frozenset()))


@pytest.fixture
def tiny_model(tmp_path):
    """A sentence model whose states are a table look-up."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    make, types = onnx.helper, onnx.TensorProto
    graph = make.make_graph(
        [make.make_node("Gather", ["table", "input_ids"], ["states"])],
        "tiny",
        [make.make_tensor_value_info("input_ids", types.INT64, ["texts", "tokens"])],
        [make.make_tensor_value_info("states", types.FLOAT, ["texts", "tokens", 3])],
        [onnx.numpy_helper.from_array(np.array(list(WORDS.values()), np.float32), "table")],
    )
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 13)]), tmp_path / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_wordllama_gives_the_vector_of_its_own_package():
    # In a process of its own, because importing the package changes the logging of the whole program.
    script = (
        "import wordllama, pathlib; folder = pathlib.Path(wordllama.__file__).parent;"
        "model = wordllama.WordLlama.load(cache_dir=folder, disable_download=True);"
        "print(model.embed('sourdough bread recipes', norm=True).tolist())"
    )
    theirs = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    np.testing.assert_allclose(embedded("wordllama", "Sourdough bread recipes"), theirs, atol=1e-3)


def test_an_onnx_model_in_a_folder_gives_the_mean_of_its_states(tiny_model):
    found = embedded(tiny_model, "golf golf golf wine wine wine wine", "wine", "")
    np.testing.assert_allclose(found, [[0.6, 0.8, 0], [0, 1, 0], [0, 0, 0]], atol=1e-3)


def test_a_model_that_pools_on_its_first_token_is_read_so(tiny_model):
    (tiny_model / "1_Pooling").mkdir()
    (tiny_model / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert embedded(tiny_model, "golf wine wine").tolist() == [[1, 0, 0]]


def test_a_model_of_any_width_serves_the_whole_fit(content, tiny_model):
    pages = content.pages("golf golf", "wine")
    assert content.fit(pages, embedding=str(tiny_model)).describe_pages(pages).meaning.shape == (2, 3)


@pytest.mark.parametrize(("damage", "message"), [(None, "found no model.onnx"), (b"broken", "cannot be loaded")])
def test_a_missing_or_damaged_model_is_refused(tiny_model, damage, message):
    (tiny_model / "model.onnx").unlink()
    if damage:
        (tiny_model / "model.onnx").write_bytes(damage)
    with pytest.raises(InputError, match=message):
        embedded(tiny_model, "golf")
