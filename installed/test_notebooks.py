import json
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_top_to_bottom_and_draws(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    client = nbclient.NotebookClient(notebook)
    # To imitate a browser's widgets, nbclient writes to the socket on which it awaits a cell's
    # reply, and at times misses that reply for good. Without this, their outputs go to the cell.
    client.comm_open_handlers["jupyter.widget"] = lambda message: None
    client.execute(cwd=str(tmp_path))
    text = json.dumps(notebook)  # With the widgets' own outputs, where an error stops nothing.
    assert '"image/png"' in text and '"output_type": "error"' not in text
