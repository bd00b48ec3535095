"""The admatch distribution. Tool settings are in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    name="admatch",
    version="0.2.0",
    description="From web server logs, pages and ads to a table of which ads belong on which page, and why",
    python_requires=">=3.11",
    packages=find_packages(include=["matching*", "beam_jobs*"]),
    package_data={"": ["py.typed", "data/*", "data/*/*", "templates/*"]},
    entry_points={
        "console_scripts": ["admatch = beam_jobs.console:console", "admatch-worker = beam_jobs.runners.worker:main"]
    },
    install_requires=[
        "apache-beam>=2.79,<2.80",  # see beam_jobs/runners/beam_internals.py
        "attrs>=23.1",
        "backports.zstd>=1.0; python_version < '3.14'",
        "chardet>=7.8",
        "crawler-user-agents>=1.67",
        "crawlerdetect>=0.4",
        "cryptography>=44",
        "cyclopts>=5.11",
        "fastexcel>=0.22",
        "feedparser>=6.0.11",
        "filelock>=3.16",
        "grpcio>=1.60",
        "huggingface-hub>=1.0",
        "isal>=1.7",
        "jinja2>=3.1",
        "llvmlite>=0.50,<0.51",
        "lxml>=5.3",
        "markdown-it-py>=3.0",
        "markupsafe>=2.1",
        "nltk>=3.9",
        "numba>=0.68,<0.69",  # see matching/kernels/intrinsics.py
        "numpy>=2.2",
        "packaging>=24",
        "pandas>=2.2",
        "polars>=2.2",
        "protego>=0.4",
        "protobuf>=4.25",
        "pyarrow>=23",
        "pystemmer>=3.0",
        "python-dateutil>=2.9",
        "pyyaml>=6.0",
        "rich>=14",
        "safetensors>=0.5",
        "scikit-learn>=1.8,<1.10",  # see matching/ctr/models/trees.py
        "scipy>=1.15",
        "stop-words>=2025.11.4",
        "threadpoolctl>=3.5",
        "tokenizers>=0.21,<1",  # WordLlama 0.4 cannot load its tokenizer with 1.0
        "trafilatura>=2.0",
        "urllib3>=2.6",  # the first that unpacks a response piece by piece
        "wordllama>=0.4,<0.5",  # its two data files are read by path, and the built-in categories are fitted to them
        "xlsxwriter>=3.2",
    ],
    extras_require={
        "aws": ["apache-beam[aws]>=2.79"],
        "gcp": ["apache-beam[gcp]>=2.79"],
        "neural": ["jax>=0.7"],
        "onnx": ["onnxruntime>=1.20"],
        "dev": [
            "build>=1.2",
            "duckdb>=1.4",
            "hypothesis>=6.140",
            "mypy>=1.18",
            "odfpy>=1.4",
            "onnx>=1.17",
            "onnxruntime>=1.20",
            "playwright>=1.50",
            "pytest>=8.4",
            "pytest-timeout>=2.4",
            "pytest-xdist>=3.8",
            "ruff>=0.14",
            "uv>=0.14",
            "xlwt>=1.3",
        ],
    },
)
