"""The admatch distribution. Tool settings are in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    name="admatch",
    version="0.1.0",
    description="From web server logs, pages and ads to a table of which ads belong on which page, and why",
    python_requires=">=3.11",
    packages=find_packages(include=["matching*", "beam_jobs*"]),
    package_data={"": ["py.typed", "data/*", "templates/*"]},
    entry_points={"console_scripts": ["admatch = beam_jobs.cli:main"]},
    install_requires=[
        "apache-beam>=2.79",
        "backports.zstd>=1.0; python_version < '3.14'",
        "charset-normalizer>=3.4",
        "crawlerdetect>=0.4",
        "cryptography>=44",
        "cyclopts>=5.11",
        "fastexcel>=0.22",
        "filelock>=3.16",
        "isal>=1.7",
        "jinja2>=3.1",
        "numba>=0.68",
        "numpy>=2.2",
        "pandas>=2.2",
        "polars>=2.2",
        "pyarrow>=23",
        "pystemmer>=3.0",
        "rich>=14",
        "safetensors>=0.5",
        "scikit-learn>=1.8",
        "scipy>=1.15",
        "stop-words>=2025.11.4",
        "tokenizers>=0.21,<1",  # WordLlama 0.4 cannot load its tokenizer with 1.0
        "trafilatura>=2.0",
        "wordllama>=0.4",
    ],
    extras_require={
        "onnx": ["huggingface-hub>=1.0", "onnxruntime>=1.20"],
        "dev": [
            "build>=1.2",
            "duckdb>=1.4",
            "hypothesis>=6.140",
            "mypy>=1.18",
            "pytest>=8.4",
            "pytest-xdist>=3.8",
            "ruff>=0.14",
            "xlsxwriter>=3.2",
        ],
    },
)
