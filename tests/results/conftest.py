import pytest

from autotune import import_files, load_results


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files by name into an empty working directory, and returns their names."""
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(contents)

    return write


@pytest.fixture
def read(files):
    """Imports one text, and returns what `import` reports and the results that the store then holds."""

    def run(text, name="in.txt", arch="gfx908", **options):
        done = import_files(files({name: text}), "r.sqlite", arch=arch, **options)
        return done[0], load_results("r.sqlite")[0]

    return run
