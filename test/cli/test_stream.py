"""``simulate`` in stream mode."""

import re

import numpy as np
import pandas as pd
import pytest

from robodyn_cli.main import main
from robodyn_control import load_robot


@pytest.mark.parametrize(("preview", "share"), [(0, 0.6), (1, 0.4)])
def test_a_logs_actions_are_played_and_followed_more_closely(tmp_path, capsys, preview, share):
    time = np.arange(450) / 30
    actions = (
        load_robot("scara").home + 0.3 * np.sin(np.outer(time, [1.1, 1.7])) * np.sin(0.7 * time)[:, None]
    )
    names = [f"{joint}/{signal}" for signal in ("command", "position") for joint in "ab"]
    table = pd.DataFrame(np.c_[time, actions, 0.9 * actions], columns=["time", *names])
    table.to_csv(tmp_path / "log.csv", index=False)
    words = f"simulate --mode stream --duration 15 --actions {tmp_path}/log.csv -o {tmp_path}/run.csv".split()
    words += [f"--set={each}" for each in ("trajectory.joints=a,b", "rate=30", f"stream.preview={preview}")]
    assert not main([*words, "--law=none", "--set=position.learn=false"]) and not main(words)
    bare, corrected = map(float, re.findall(r"([\d.]+) mm at", capsys.readouterr().out))
    assert corrected < share * bare
    played = pd.read_csv(tmp_path / "run.csv")[["joint1/reference", "joint2/reference"]].to_numpy()
    assert played[30:] == pytest.approx(actions[:420], abs=1e-3)
