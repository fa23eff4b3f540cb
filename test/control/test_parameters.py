import pytest

from robodyn_control import Controller, load_robot
from robodyn_control.errors import ParameterError
from robodyn_sim.scenario import all_parameters

SCARA = load_robot("scara")


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("rate", 500, 500.0),
        ("wn_plus.error_threshold", "1e-2", 0.01),
        ("mba.friction", "False", False),
        ("law", " MBA ", "mba"),
        ("damping", "[100, 0.5]", [100.0, 0.5]),
        ("damping", 7, [7.0, 7.0]),
    ],
)
def test_values_are_taken_as_typed(name, typed, value):
    got = Controller(SCARA, parameters={"law": "pd", name: typed}).parameters[name]
    assert (got.tolist() if isinstance(value, list) else got) == value


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"law": "lqr"}, "one of pd, pid, mba"),
        ({"bandwith": 3}, "did you mean bandwidth"),
        ({"slope": -1}, "between 0 and 200"),
        ({"slope": "nan"}, "finite number"),
        ({"damping": [1, 2, 3]}, "one for each joint"),
        ({"rate": 500}, "only be set at start-up"),
    ],
)
def test_a_refusal_names_the_choices_and_changes_nothing(changes, cause):
    controller = Controller(SCARA, "pid")
    with pytest.raises(ParameterError, match=cause):
        controller.set_parameters({"blend_time": 2.0} | changes)
    assert (controller.law_name, controller.parameters["blend_time"]) == ("pid", 0.5)


def test_the_delay_is_one_period_unless_given():
    assert Controller(SCARA, "pd", rate=250).parameters["delay"] == 0.004
    assert Controller(SCARA, "pd", rate=250, parameters={"delay": 0}).parameters["delay"] == 0


def test_every_parameter_is_described():
    assert [parameter.name for parameter in all_parameters() if len(parameter.description) < 10] == []
