"""The tests run on an editable install, which hides a file that the wheel would lack."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_file_of_the_package_goes_into_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    listed = {
        path
        for package, patterns in settings["package-data"].items()
        for pattern in patterns
        for path in ROOT.joinpath("src", *package.split(".")).glob(pattern)
    }
    files = {path for path in (ROOT / "src/intraop").rglob("[!.]*") if path.is_file()}
    assert {f for f in files if f.suffix != ".py" and f.parent.name != "__pycache__"} <= listed
