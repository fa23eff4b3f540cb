"""A law from outside works wherever a bundled one does, and a broken one harms nothing else."""

import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from robodyn_control import Controller, Law, Parameter, Setpoint, load_robot, register_law
from robodyn_control.errors import LawError
from robodyn_control.laws import LAWS, registry
from robodyn_sim.experiments.sweep import Sweep, compare
from robodyn_sim.parallel import Workers
from robodyn_sim.scenario import Scenario, launch_parameters
from robodyn_sim.simulation import simulate

ROOT = Path(__file__).parents[3]
LEAKY = re.search(r"all of `leaky.py`:\s+```python\n(.*?)```", (ROOT / "docs/extend.md").read_text(), re.S)[1]
BROKEN = {
    "missing": "import no_such_module",
    "exits": "print('hello'); raise SystemExit(3)",
    "thief": LEAKY.replace('name = "leaky"', 'name = "PID"'),
    "bounds": LEAKY.replace("leaky", "bounds").replace("20.0", "-1.0"),
    "scalar": LEAKY.replace("leaky", "scalar").replace("return self.integral - ", "return 1.0 #"),
    "throws": LEAKY.replace("leaky", "throws").replace("gain = self", "gain = 1 / 0 * self"),
}
REST = Setpoint(*np.zeros((3, 2)))

pytestmark = pytest.mark.usefixtures("own_laws")


def install(folder, **modules):
    """What pip leaves for each module, and the environment of a program that finds it."""
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)
        (info := folder / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[robodyn.laws]\n{name} = {name}:Leaky\n")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT), os.environ.get("PYTHONPATH", "")])}


def python(environment, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


def scaled(**members):
    """PD times ``scaled.gain``."""

    class Scaled(Law):
        name = "scaled"
        parameters = (Parameter("scaled.gain", 1.0, "", "Times PD.", 0, 10),)

        def torque(self, tracking):
            return -self.tuning.parameters["scaled.gain"] * self.tuning.damping * tracking.s

        def adapt(self, tracking, dt):
            pass

    for name, value in members.items():
        setattr(Scaled, name, value)
    return Scaled


def test_compare_runs_an_installed_law_in_workers_and_names_each_broken_one_once(tmp_path):
    arguments = "compare --laws pd,leaky,scalar,throws --sweep leaky.gain=0,20 --duration 0.3 --jobs 2 --json"
    printing = LEAKY.replace("gain = self", "tracking.time > 0.01 or print('starting'); gain = self")
    done = python(install(tmp_path, leaky=printing, **BROKEN), "-m", "robodyn_cli", *arguments.split())
    laws = json.loads(done.stdout)["laws"]
    without, with_integral = (row["error_mm"] for row in laws["leaky"]["sweep"])
    assert with_integral < without == pytest.approx(laws["pd"]["error_mm"])
    assert {row["fault"] for law in ("scalar", "throws") for row in laws[law]["sweep"]} == {"law_error"}
    for name in BROKEN:
        assert sum(name in line for line in done.stderr.splitlines()) == 1, done.stderr
    assert "starting" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("first", ["leaky", "robodyn_control"])
def test_the_help_lists_an_installed_law_whichever_is_imported_first(tmp_path, first):
    script = f"import {first}; from robodyn_cli.main import main; main(['parameters']); main(['up', '-h'])"
    done = python(install(tmp_path, leaky=LEAKY), "-c", script)
    parameters, _, usage = done.stdout.partition("usage:")
    assert "leaky.gain = 20.0 1/s" in parameters and "leaky" in usage and not done.stderr


def test_a_node_runs_an_installed_law_beside_broken_ones(tmp_path, ros):
    from ros_support import Driver

    ros.environment |= install(tmp_path, leaky=LEAKY, missing=BROKEN["missing"], throws=BROKEN["throws"])
    process = ros.start("controller", {"robot": "scara", "law": "leaky", "leaky.gain": 5.0})
    driver = Driver(ros, ["joint1", "joint2"])
    driver.connect([0, 0])
    driver.step(0.0, [0, 0])
    assert driver.status().law == "leaky" and ros.get_parameter("/controller", "leaky.gain") == 5
    assert "between 0 and 200" in ros.set_parameter("/controller", "leaky.gain", 300.0).reason
    assert ros.set_parameter("/controller", "law", "throws").successful
    for cycle in range(1, 20):
        driver.step(0.001 * cycle, [0, 0])
    assert driver.status().fault == "law_error" and process.output.count("plug-in law missing") == 1


def test_a_registered_law_reaches_the_workers_and_one_that_cannot_travel_is_named(capsys):
    pytest.importorskip("cloudpickle")
    register_law(scaled())
    register_law(scaled(name="locked", lock=threading.Lock()))
    with Workers(2) as workers:
        laws = compare(Sweep("axis", ["pd", "scaled", "locked"], 0.2, {"scaled.gain": 0.5}), workers)["laws"]
    assert laws["scaled"]["error_mm"] > 1.2 * laws["pd"]["error_mm"]
    assert laws["locked"]["failed"] and capsys.readouterr().err.count("law locked cannot be sent") == 1


def test_a_class_needs_only_a_name_and_two_methods():
    @register_law
    class Plain:
        name = "My-PD"

        def torque(self, tracking):
            return list(-self.tuning.damping * tracking.s)

        def adapt(self, tracking, dt):
            pass

    own, bundled = (simulate(Scenario("axis", law, 0.2)).torque for law in ("my-pd", "pd"))
    np.testing.assert_array_equal(own, bundled)


def test_a_law_may_use_the_name_model_for_something_of_its_own():
    register_law(scaled(model=load_robot("axis").model))
    own, bundled = (simulate(Scenario("axis", law, 0.2)).torque for law in ("scaled", "pd"))
    np.testing.assert_array_equal(own, bundled)


@pytest.mark.parametrize("mode", ["torque", "feedforward"])
@pytest.mark.parametrize("method", ["__init__", "configure", "torque", "state", "status"])
def test_an_exception_in_any_method_is_a_fault_that_is_named_once(mode, method):
    def fail(*_):
        raise KeyError("gain")

    register_law(scaled(feeds_forward=True, **{method: fail}))
    run = simulate(Scenario("axis", "scaled", 0.3, {"mode": mode, "rate": 250.0}))
    assert [fault.kind for fault in run.faults] == ["law_error"] and np.isfinite(run.torque).all()
    assert sum("scaled failed: KeyError" in message for _, message in run.events) == 1


def test_a_class_that_is_defined_again_replaces_itself():
    register_law(scaled())
    again = register_law(scaled(parameters=(Parameter("scaled.gain", 2.0, "", "Times PD."),)))
    assert LAWS["scaled"] is again and Controller(load_robot("axis"), "pd").parameters["scaled.gain"] == 2


def test_a_state_file_keeps_a_law_that_is_no_longer_there(tmp_path):
    exec(LEAKY, module := {"__name__": "leaky"})
    register_law(module["Leaky"])
    robot, settings = load_robot("scara"), {"state_file": str(tmp_path / "state.npz")}
    controller = Controller(robot, "leaky", parameters=settings)
    for cycle in range(50):
        controller.step(0.001 * cycle, [1e-4, 0], REST)
    controller.save_state()
    LAWS.remove("leaky")
    Controller(robot, "pid", parameters=settings).save_state()
    register_law(module["Leaky"])
    assert Controller(robot, "leaky", parameters=settings).law.integral[0] == controller.law.integral[0] < 0


def declaring(*arguments, **options):
    return scaled(parameters=(Parameter(*arguments, **options),))


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (len, "must be a class"),
        (type("Empty", (Law,), {}), "lacks adapt and name and torque"),
        (scaled(name="a,b"), "must be a letter"),
        (scaled(name=None), "must be a letter"),
        (scaled(name="Composite"), "taken by robodyn_control"),
        (scaled(name="servo"), "taken by position mode"),
        (scaled(parameters=Parameter("scaled.gain", 1.0, "", "")), "a tuple of Parameter"),
        (declaring("rate", 1.0, "", ""), "needs a dotted name"),
        (declaring("limits.effort", 1.0, "", ""), "robodyn's own"),
        (declaring("pid.integral_gain", 1.0, "", ""), "declared differently by"),
        (declaring("scaled.gain", 1.0, 0, 10), "needs text"),
        (declaring("scaled.gain", None, "", ""), "bad default"),
        (declaring("scaled.gain", (1.0, 2.0), "", "", per_joint=True), "bad default"),
    ],
)
def test_a_class_that_cannot_be_a_law_is_refused_and_changes_nothing(law, message):
    before = dict(LAWS)
    with pytest.raises(LawError, match=message):
        register_law(law)
    assert dict(LAWS) == before


def test_no_law_can_take_a_parameter_of_another_component():
    laws = {each.name for law in LAWS.values() for each in law.parameters}
    groups = {
        each.name.partition(".")[0]
        for each in launch_parameters()
        if "." in each.name and each.name not in laws
    }
    assert groups - set(registry.RESERVED_GROUPS) == set(), "add these to RESERVED_GROUPS"
