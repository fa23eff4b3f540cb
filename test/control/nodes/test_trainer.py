import numpy as np
import pytest

pytest.importorskip("rclpy", reason="no ROS 2")

from sensor_msgs.msg import JointState

from robodyn_control import load_robot
from robodyn_control.models.file import model_from_bytes
from robodyn_control.nodes.common.messages import to_stamp
from robodyn_msgs.msg import ModelUpdate, Samples, TrainerStatus

RATE, INERTIA, SCALE = 200, 0.4, 2.0


def test_without_a_controller_it_learns_from_the_joint_states(ros):
    names = load_robot("axis").joint_names
    process = ros.start(
        "trainer", {"robot": "axis", "rate": RATE, "effort_scale": SCALE, "gravity_compensated": True}
    )
    models, statuses = (
        ros.listen(ModelUpdate, "controller/model_update"),
        ros.listen(TrainerStatus, "trainer/status"),
    )
    states = ros.publisher(JointState, "joint_states", 1000)
    for second in range(8):
        for time in second + np.arange(RATE) / RATE:
            effort = -25 * INERTIA * np.sin(5 * (time - 0.5 / RATE)) / SCALE
            state = JointState(name=names, position=[np.sin(5 * time)], effort=[effort])
            state.header.stamp = to_stamp(time)
            states.publish(state)
        ros.wait_for(
            lambda second=second: statuses and statuses[-1].header.stamp.sec >= second, "the trainer"
        )
    model = model_from_bytes(ros.wait_for(lambda: models)[-1].model.tobytes())
    angle = np.linspace(0, 6, 50)[:, None]
    predicted = model.predict(np.sin(angle), 5 * np.cos(angle), -25 * np.sin(angle))
    assert predicted == pytest.approx(-25 * INERTIA * np.sin(angle), abs=1.0)
    assert statuses[-1].source == "/joint_states"

    samples = ros.publisher(Samples, "controller/samples")
    ros.wait_for(lambda: not states.get_subscription_count(), "the trainer to leave the states alone")
    samples.publish(Samples(joint_names=["other"], time=[0.0], position=[0.0], torque=[0.0]))
    ros.wait_for(lambda: "another robot" in process.output, "the refusal")
    assert process.poll() is None
