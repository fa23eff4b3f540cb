"""The MLP as an ONNX graph, for a drive or a program that has no Python. Needs the ``onnx`` package."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from robodyn_control.errors import ModelError
from robodyn_control.files import FORMAT_VERSION
from robodyn_control.models.base import Model
from robodyn_control.models.mlp import Mlp

INPUTS = ("position", "velocity", "acceleration")
OUTPUT = "torque"
OPSET = 13
"""Old enough for any maintained runtime, and new enough for Round."""


def to_onnx(model: Model) -> bytes:
    """The bare network with its scaling folded in: three float32 (N, joints) inputs, and the torque."""
    if not isinstance(model, Mlp):
        raise ModelError(
            f"only an mlp can be exported, and this model is {model.kind}: train with --model mlp"
        )
    model.require_deployable()
    nodes, constants = [], {}
    position = INPUTS[0]
    if model.scaling.continuous.any():
        constants["mean"] = model.scaling.input_mean[: model.joints]
        constants["turns_per_radian"] = model.scaling.continuous / (2 * np.pi)
        constants["turn"] = np.array(2 * np.pi)
        nodes += [
            helper.make_node("Sub", [position, "mean"], ["centred"]),
            helper.make_node("Mul", ["centred", "turns_per_radian"], ["turns"]),
            helper.make_node("Round", ["turns"], ["whole_turns"]),
            helper.make_node("Mul", ["whole_turns", "turn"], ["excess"]),
            helper.make_node("Sub", [position, "excess"], ["wrapped"]),
        ]
        position = "wrapped"
    nodes.append(helper.make_node("Concat", [position, *INPUTS[1:]], ["layer0"], axis=1))
    for n, layer in enumerate(model.scaling.convert(model.layers), 1):
        constants[f"weights{n}"], constants[f"bias{n}"] = layer[:, :-1].T, layer[:, -1]
        result = OUTPUT if n == len(model.layers) else f"sum{n}"
        nodes.append(helper.make_node("Gemm", [f"layer{n - 1}", f"weights{n}", f"bias{n}"], [result]))
        if result != OUTPUT:
            nodes.append(helper.make_node("Relu", [result], [f"layer{n}"]))

    def signal(name: str) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", model.joints])

    tensors = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "inverse_dynamics", [*map(signal, INPUTS)], [signal(OUTPUT)], tensors)
    proto = helper.make_model_gen_version(
        graph,
        producer_name="robodyn",
        model_version=FORMAT_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    described = ("joint_names", "units", "includes_gravity", "includes_friction")
    helper.set_model_props(proto, {name: json.dumps(getattr(model, name)) for name in described})
    checker.check_model(proto)
    return proto.SerializeToString()
