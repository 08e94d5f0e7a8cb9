from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("ggml-h100", ["1.169 in geometric mean", "gain over the incumbent"]),
        # What llama.cpp's maintainers chose from the same figures.
        ("amd-reports", ["'q4_0': 1024", "'q4_K': 256", "'q5_0': 1024", "'q6_K': 128", "'q8_0': 128"]),
    ],
)
def test_a_notebook_is_stored_clean_and_runs_on_the_shipped_results(name, claims):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": FOLDER}}).execute()

    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
    assert sum("image/png" in each.get("data", {}) for each in outputs) == 3
    shown = [each.get("data", {"text/plain": each.get("text")}) for each in outputs]
    text = "".join(each.get("text/html", each["text/plain"]) for each in shown)
    assert [claim for claim in claims if claim not in text] == []
