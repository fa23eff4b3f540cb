import json
import re

import numpy as np
import pytest
from PIL import Image

from robodyn_cli.main import main
from robodyn_control import load_robot
from robodyn_sim.experiments.runs import seeded
from robodyn_sim.pictures.page import COLOURS
from robodyn_sim.scenario import Scenario
from robodyn_sim.simulation import Simulation

TASK = """
start: [0.2, 1.0]
repeat: 2
steps:
  - {move: [0.5, 1.3], time: 0.6}
  - payload: 1
  - {push: [3, 0, 0], time: 0.1}
  - wait: 0.2
  - {move: [0.2, 1.0], time: 0.6}
"""
FIGURES = ("error_mm", "peak_mm", "path_mm", "overshoot_mm", "settling_s")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "$job^{.yaml").write_text(TASK)
    monkeypatch.chdir(tmp_path)


def has_colour(picture, colour):
    wanted = list(bytes.fromhex(colour[1:]))
    return (np.abs(np.asarray(picture.convert("RGB"), int) - wanted).sum(axis=2) < 20).sum() > 100


def test_a_run_lasts_as_long_as_its_task_and_draws_itself(capsys):
    outputs = ["-o", "run.csv", "--plot", "new/run.PNG", "--animate", "run.gif"]
    assert main(["simulate", "--law", "pid", "--task", "$job^{.yaml", "--set", "rate=500", *outputs]) == 0
    lines = capsys.readouterr().out.splitlines()
    log = np.genfromtxt("run.csv", delimiter=",", names=True, deletechars="")
    assert len(log) == 2.8 * 500 and log["joint2/position"][0] == pytest.approx(1, abs=1e-3)
    assert lines[0].endswith("over the last repeat") and [line.split()[0] for line in lines[2:4]] == [
        "1",
        "2",
    ]
    assert float(lines[0].split()[1]) == pytest.approx(log["tip_error_mm"][700:].mean(), rel=0.02)
    with Image.open("new/run.PNG") as plot, Image.open("run.gif") as animation:
        assert has_colour(plot, COLOURS[0]) and has_colour(animation, COLOURS[0])
        assert animation.n_frames == pytest.approx(1.4 / 0.06, abs=2)


@pytest.mark.parametrize(
    ("mode", "laws"), [("torque", "pd,pid"), ("feedforward", "pid"), ("position", "servo")]
)
def test_compare_gives_the_last_repeats_figures_and_overlays_the_laws(mode, laws, capsys):
    arguments = ["--mode", mode, "--laws", laws, "--task", "$job^{.yaml", "--set", "rate=250", "--jobs", "1"]
    assert main(["compare", *arguments, "--json", "--plot", "both.png"]) == 0
    for summary in json.loads(capsys.readouterr().out)["laws"].values():
        assert [summary[name] for name in FIGURES] == [summary["repeats"][1][name] for name in FIGURES]
        assert 0 < summary["path_mm"] <= summary["peak_mm"] and summary["error_mm"] < summary["peak_mm"] < 50
    with Image.open("both.png") as plot:
        assert all(has_colour(plot, colour) for colour in COLOURS[: len(laws.split(","))])


def test_over_seeds_each_figure_has_its_spread_and_each_repeat_its_error(capsys):
    arguments = ["--laws", "pd", "--task", "$job^{.yaml", "--set", "rate=250", "--seeds", "2", "--jobs", "1"]
    assert main(["compare", *arguments]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "settling" in lines[1] and lines[1].split()[1:3] == ["off", "path,"] and lines[2].count("+-") >= 4
    assert lines[-2].split() == ["law", "1", "2"] and lines[-1].split()[2] == lines[2].split()[1]


def test_the_fastest_run_is_within_the_tolerance_and_one_a_tenth_faster_is_not(capsys, tmp_path):
    (tmp_path / "there.yaml").write_text("start: [0.2, 1.0]\nsteps: [{move: [0.5, 1.3], time: 0.5}]")
    common = ["compare", "--task", "there.yaml", "--set", "rate=250", "--jobs", "1"]

    def laws(*arguments):
        assert main([*common, *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["laws"]

    found = laws("--laws", "pid,mba", "--fastest", "0.003")
    for law, own in found.items():
        same, faster = (
            laws("--laws", law, "--set", f"trajectory.override={factor * own['override']}")[law]
            for factor in (1, 1.1)
        )
        assert same["path_mm"] == own["path_mm"] <= 3 < faster["path_mm"]
        assert own["cycle_s"] == pytest.approx(0.5 / own["override"], abs=0.02)
    assert main([*common, "--laws", "pid,mba", "--fastest", "0.003", "--plot", "fastest.png"]) == 0
    saved = found["pid"]["cycle_s"] - found["mba"]["cycle_s"]
    assert saved > 0 and f"saves {saved:.3g} s" in capsys.readouterr().out.splitlines()[-1]
    never = laws("--laws", "pd", "--fastest", "1e-7")["pd"]
    assert never["cycle_s"] is None and "no nearer than" in never["unmet"]


def test_a_sweep_is_drawn_in_fonts_that_journals_take_and_each_run_is_written(capsys, tmp_path):
    arguments = ["--laws", "pd", "--duration", "0.3", "--sweep", "slope=5,10", "--seeds", "2", "--jobs", "1"]
    assert main(["compare", *arguments, "--json", "--plot", "sweep.pdf", "-o", "runs"]) == 0
    rows = json.loads(capsys.readouterr().out)["laws"]["pd"]["sweep"]
    logs = [np.genfromtxt(file, delimiter=",", names=True) for file in sorted(tmp_path.glob("runs/*.csv"))]
    errors = [run["error_mm"] for row in rows for run in row["seeds"]]
    assert [1e3 * log["error"].mean() for log in logs] == pytest.approx(errors)
    torque = np.sqrt(np.mean([logs[0][f"joint{joint}effort"] ** 2 for joint in (1, 2)]))
    assert torque == pytest.approx(rows[0]["seeds"][0]["torque_nm"], rel=0.05)
    content = (tmp_path / "sweep.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_a_sweeps_picture_has_units_shows_lost_runs_and_draws_no_line_twice(tmp_path):
    sweeps = ["--sweep", "limits.tracking_error=0.001,1", "--sweep", "mba.friction=true,false"]
    assert main(["compare", "--laws=pd,mba", "--duration=0.2", "--jobs=1", *sweeps, "--plot=sweep.svg"]) == 0
    texts = set(re.findall("<!-- (.*) -->", (tmp_path / "sweep.svg").read_text()))
    assert {"limits.tracking_error [rad]", "pd", "pd: no result", "mba, mba.friction=false"} <= texts
    assert not any(text.startswith("pd, ") for text in texts)


def test_any_arm_on_any_path_can_be_drawn_even_at_rest():
    arguments = ["--robot", "axis", "--law", "pd", "--duration", "0.2", "--set", "trajectory.kind=none"]
    assert main(["simulate", *arguments, "--plot", "still.svg", "--animate", "still.gif"]) == 0
    with open("still.svg") as plot:
        assert "<svg" in plot.read()


def test_what_the_encoders_cannot_see_is_told_apart_from_the_tips_error(capsys):
    still = ["--robot", "axis", "--law", "pid", "--duration", "2", "--set", "trajectory.kind=none"]
    assert main(["simulate", *still, "--set", "plant.stiffness=300"]) == 0
    result, remark = capsys.readouterr().out.splitlines()
    assert float(result.split()[1]) == pytest.approx(250 * 2 * 9.81 * 0.25 / 300, rel=0.2)
    assert remark.startswith("The encoders show") and float(remark.split()[3]) < float(result.split()[1]) / 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["simulate", "-o", "run.png"], "use --plot run.png"),
        (["simulate", "-o", "run.bmp"], "use --plot run.png"),
        (["simulate", "-o", "run.GIF"], "use --animate"),
        (["simulate", "--plot", "run.csv"], "ends in .png"),
        (["simulate", "--animate", "run.mp4"], "ends in .gif"),
        (["simulate", "--task", "gone.yaml"], "no task 'gone.yaml'"),
        (["compare", "--task", "$job^{.yaml", "--robot", "arm6", "--jobs", "1"], "start needs 6 joint"),
        (["compare", "--sweep", "rate=250,500", "--sweep", "slope=5,10", "--plot", "many.png"], "at most 10"),
        (["compare", "--fastest", "0.001", "--jobs", "1"], "needs a --task"),
        (["compare", "--task", "contour", "--fastest", "0"], "more than 0"),
        (["compare", "--task", "contour", "--fastest", "nan"], "such as 0.0005"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(arguments, cause, capsys, tmp_path):
    assert main(arguments) == 1
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1 and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("given", "mass"), [({}, 0), ({"plant.payload_mass": 2}, 2)])
def test_a_task_that_states_its_payloads_starts_with_none_under_every_seed(tmp_path, given, mass):
    (tmp_path / "part.yaml").write_text("steps: [wait: 0.1, payload: 1, wait: 0.1]")
    given = seeded(load_robot("scara"), given | {"trajectory.task": tmp_path / "part.yaml"}, 3)
    assert (
        Simulation(Scenario("scara", "pid", parameters=given)).plant.parameters["plant.payload_mass"] == mass
    )
