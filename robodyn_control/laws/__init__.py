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
TRAINED_BY_DEFAULT = "mlp"
"""It learns while a law with no model runs, so that it is ready when the user changes to it."""

__all__ = ["DEFAULT_LAW", "LAWS", "Law", "register_law"]
