"""The control laws. To bundle one, write its file and list its class here."""

from robodyn_control.laws.base import Law
from robodyn_control.laws.composite import Composite
from robodyn_control.laws.feedforward import Feedforward, MlpFeedforward
from robodyn_control.laws.mba import ModelBasedAdaptive
from robodyn_control.laws.mba_minus import ModelBasedAdaptiveMinus
from robodyn_control.laws.nn import NeuralNetwork
from robodyn_control.laws.pd import ProportionalDerivative
from robodyn_control.laws.pid import ProportionalIntegralDerivative
from robodyn_control.laws.registry import LAWS, register_law
from robodyn_control.laws.wavelet import Wavelet, WaveletPlus
from robodyn_control.parameters import Parameter

_BUNDLED: tuple[type[Law], ...] = (
    ProportionalDerivative,
    ProportionalIntegralDerivative,
    ModelBasedAdaptive,
    ModelBasedAdaptiveMinus,
    NeuralNetwork,
    Wavelet,
    WaveletPlus,
    MlpFeedforward,
    Feedforward,
    Composite,
)
LAWS.bundle(_BUNDLED)

DEFAULT_LAW = "composite"
PARAMETERS: tuple[Parameter, ...]
"""Those of every law that is registered when this name is read."""

__all__ = ["DEFAULT_LAW", "LAWS", "PARAMETERS", "Law", "register_law"]


def __getattr__(name: str) -> tuple[Parameter, ...]:
    if name != "PARAMETERS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return tuple({each.name: each for law in LAWS.values() for each in law.parameters}.values())
