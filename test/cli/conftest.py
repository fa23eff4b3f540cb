import json
import shlex

import pytest

from robodyn_cli.main import main


@pytest.fixture
def robodyn(folder, monkeypatch, capsys):
    """Runs a command in the module's ``folder``, and gives its JSON or else all that it printed."""
    monkeypatch.chdir(folder)

    def robodyn(command, status=0):
        capsys.readouterr()
        assert main(shlex.split(command)) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in command else printed.out + printed.err

    return robodyn
