"""Execute the notebooks, two at a time, and fail if any cell does."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

FOLDER = Path(__file__).parent
AT_ONCE = 2
CELL_SECONDS = 600
# Importing NumPyro in a notebook asks for ipywidgets, which nothing here uses.
ENVIRONMENT = {**os.environ, "PYTHONWARNINGS": "ignore:IProgress not found"}


def is_progress_bar(output: nbformat.NotebookNode) -> bool:
    """A bar redraws itself on standard error, and leaves no line behind."""
    return output.get("name") == "stderr" and "\r" in output.text and "\n" not in output.text


def execute(path: Path, save: bool) -> bool:
    """Run one notebook in a fresh kernel, and say whether it passed."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=CELL_SECONDS, record_timing=False)
    try:
        client.execute(cwd=FOLDER, env=ENVIRONMENT, transport_encryption="auto")
    except CellExecutionError as error:
        print(f"{path.name} failed\n{error}", file=sys.stderr)
        return False
    if save:
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = [output for output in cell.outputs if not is_progress_bar(output)]
        nbformat.write(notebook, path)
    print(f"{path.name} passed", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="files, or how their names start; all by default")
    parser.add_argument("--save", action="store_true", help="write the outputs back")
    arguments = parser.parse_args()
    paths: set[Path] = set()
    for name in arguments.names or [""]:
        found = {path for path in FOLDER.glob("*.ipynb") if path.name.startswith(Path(name).name)}
        if not found:
            parser.error(f"no notebook's name starts with {name!r}")
        paths |= found
    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed = list(pool.map(lambda path: execute(path, arguments.save), sorted(paths)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
