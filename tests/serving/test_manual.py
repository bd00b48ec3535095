import doctest
import re


def test_the_examples_of_the_python_manual_give_what_it_shows(sample, sample_out, tmp_path, monkeypatch):
    (tmp_path / "out").symlink_to(sample_out)
    (tmp_path / "sample_logs").symlink_to(sample)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", (sample.parent / "docs" / "python.md").read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "python.md", None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert results.attempted > 10
    assert not results.failed
