import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from matching.content.embeddings import MULTILINGUAL, embed, is_multilingual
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


def configure(model, name, content):
    (model / name).parent.mkdir(exist_ok=True)
    (model / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("pooling", "sums"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 0, 0]),
        ({"pooling_mode": "cls"}, [1, 0, 0]),
        ({"pooling_mode": "lasttoken"}, [0, 1, 0]),
        ({"pooling_mode_lasttoken": True}, [0, 1, 0]),
        ({"pooling_mode_max_tokens": True}, [1, 1, 0]),
        ({"pooling_mode": "weightedmean"}, [1, 5, 0]),
        ({"pooling_mode": ["cls", "mean"]}, [3, 0, 0, 1, 2, 0]),
    ],
)
def test_states_are_pooled_as_the_model_says_in_the_old_or_the_new_way(tiny_model, pooling, sums):
    configure(tiny_model, "1_Pooling/config.json", pooling)
    np.testing.assert_allclose(embedded(tiny_model, "golf wine wine")[0], sums / np.linalg.norm(sums), atol=1e-3)


@pytest.mark.parametrize(
    ("described", "pooling", "expected"),
    [
        ({"prompts": {"topic": "golf ", "document": ""}, "default_prompt_name": "topic"}, {}, [0.707, 0.707, 0]),
        ({"prompts": {"query": "? ", "passage": "golf "}, "default_prompt_name": None}, {}, [0.707, 0.707, 0]),
        ({"prompts": {"query": "golf "}}, {}, [0, 1, 0]),
        ({"prompts": {"document": "golf "}}, {"include_prompt": False}, [0, 1, 0]),
    ],
)
def test_a_text_follows_the_default_prompt_or_that_for_documents(tiny_model, described, pooling, expected):
    configure(tiny_model, "config_sentence_transformers.json", described)
    configure(tiny_model, "1_Pooling/config.json", pooling)
    np.testing.assert_allclose(embedded(tiny_model, "wine")[0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("sentence_bert_config.json", "max_seq_length"),
        ("tokenizer_config.json", "model_max_length"),
        ("config.json", "max_position_embeddings"),
    ],
)
def test_a_model_reads_no_more_tokens_than_it_was_made_for(tiny_model, file, key):
    configure(tiny_model, file, {key: 2})
    assert embedded(tiny_model, "golf golf wine").tolist() == [[1, 0, 0]]


def test_a_model_that_asks_for_positions_is_given_them(tiny_model):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(tiny_model / "model.onnx")
    model.graph.input[0].name = model.graph.node[0].input[1] = "position_ids"
    onnx.save(model, tiny_model / "model.onnx")
    np.testing.assert_allclose(embedded(tiny_model, "wine wine"), [[0.707, 0, 0.707]], atol=1e-3)


def test_a_dense_layer_follows_the_pooling(tiny_model):
    configure(tiny_model, "modules.json", [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}])
    configure(tiny_model, "2_Dense/config.json", {"activation_function": "torch.nn.modules.linear.Identity"})
    save_file({"linear.weight": np.array([[3, 0, 0], [4, 0, 0]], "f4")}, tiny_model / "2_Dense" / "model.safetensors")
    np.testing.assert_allclose(embedded(tiny_model, "golf"), [[0.6, 0.8]], atol=1e-3)


def test_a_model_with_a_module_that_cannot_be_run_is_refused(tiny_model):
    configure(tiny_model, "modules.json", [{"type": "sentence_transformers.models.LSTM", "path": "1_LSTM"}])
    with pytest.raises(InputError, match="cannot run its LSTM module"):
        embedded(tiny_model, "golf")


@pytest.mark.slow
def test_the_recommended_multilingual_model_gives_the_vector_of_sentence_transformers():
    try:
        found = embedded(MULTILINGUAL, "Der Hund spielt im Garten.")
    except InputError as error:
        if "found no tokenizer" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    np.testing.assert_allclose(found[0, :5], [0.05777, -0.01491, -0.04863, -0.00901, 0.06958], atol=5e-4)
    assert is_multilingual(MULTILINGUAL)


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
