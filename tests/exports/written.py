"""Reading back what an export wrote."""


def contents(path):
    """The bytes of a file, or of each file below a folder, by its path from there."""
    files = [path] if path.is_file() else filter(lambda file: file.is_file(), path.rglob("*"))
    return {str(file.relative_to(path)): file.read_bytes() for file in files if file.name != ".lock"}
