import json

import pytest
from pages import Page

from hicbalance._report import page


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    """Run a command for its page and its summary. The slow plots of each matrix are left out."""
    monkeypatch.setattr(page, "MOST_DRAWN", 0)
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments):
        flag = "-o" if command == "report" else "--report"
        ran = cli(command, *arguments, flag, "page.html", "--json", "run.json", "--debug")
        assert ran.code == 0, ran.err
        summary = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
        return ran, Page(tmp_path / "page.html"), summary

    return run
