"""The files that a tutorial shows, and their installation as a package."""

import re
import subprocess
import sys
from pathlib import Path

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorial"


def files_of(page):
    text = (TUTORIALS / page).read_text()
    return dict(re.findall(r"^```\w+\n# (\S+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def install(files, package, folder):
    """Return the folder that holds the installed package. Its source is moved out of reach."""
    (folder / package).mkdir()
    for name, text in files.items():
        (folder / name.replace(f"{package}/test", "test")).write_text(text)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    line = [sys.executable, "-m", "pip", "install", *offline, "--target", "site", f"./{package}"]
    subprocess.run(line, cwd=folder, check=True, capture_output=True)
    (folder / package).rename(folder / "source")
    return folder / "site"
