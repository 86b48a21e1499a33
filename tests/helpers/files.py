"""Read files for before-and-after comparisons."""


def read_directory(directory):
    """Return the content of every file under `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def find_files_containing(text, *directories):
    """Return the files under `directories` whose content includes `text`."""
    return [
        path
        for directory in directories
        for path, content in read_directory(directory).items()
        if text.encode() in content
    ]
