import pytest

from jaxrec import load_data


@pytest.fixture
def read_files(tmp_path):
    """Writes files by relative path, and reads the one file, or else their directory."""

    def write_and_read(files, **options):
        files = files if isinstance(files, dict) else {"log.csv": files}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_data(tmp_path / next(iter(files)) if len(files) == 1 else tmp_path, **options)

    return write_and_read
