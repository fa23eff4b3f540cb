"""The claims of the MLP paper."""

from functools import partial
from statistics import fmean

from robodyn_sim.experiments.papers.records import Assessment, Claim, Records, assessment, listed

# The paper judges by eye. These stand for its words: two bounds on the NMSE, and a ratio of lag errors.
CLOSE = 0.05
FAIR = 0.2
CLEARLY = 2 / 3
PAPER_PARAMETERS = 12606


def _size(records: Records) -> Assessment:
    size = records["six_axes"].numbers["parameters"]
    return assessment(size == PAPER_PARAMETERS, f"{size} parameters")


def _both_models(records: Records) -> tuple[float, float, str]:
    nmse = records["constant_inertia"].numbers["nmse"]
    (mlp,), (standard,) = nmse["mlp"], nmse["standard"]
    return mlp, standard, f"NMSE {mlp:.2g} for the MLP and {standard:.2g} for the standard model"


def _similar(records: Records) -> Assessment:
    mlp, standard, measured = _both_models(records)
    return assessment(max(mlp, standard) <= CLOSE, measured)


def _standard_is_finer(records: Records) -> Assessment:
    mlp, standard, measured = _both_models(records)
    return assessment(standard < mlp, measured)


def _predicts_load(records: Records) -> Assessment:
    nmse = records["asymmetric_load"].numbers["nmse"]
    measured = f"NMSE {nmse['mlp'][0]:.2g}; the standard model's is {nmse['standard'][0]:.2g}"
    return assessment(nmse["mlp"][0] <= CLOSE, measured)


def _lag(records: Records, name: str) -> tuple[float, float]:
    lag = records["asymmetric_load"].numbers[name]
    return lag["pid"][0], lag["mlp"][0]


def _less_lag(records: Records) -> Assessment:
    plain, fed = _lag(records, "lag_mrad")
    return assessment(
        fed <= CLEARLY * plain, f"{plain:.3g} mrad without feed-forward and {fed:.3g} mrad with it"
    )


def _less_lag_accelerating(records: Records) -> Assessment:
    hard, soft = _lag(records, "lag_mrad_accelerating"), _lag(records, "lag_mrad_otherwise")
    measured = "{:.3g} to {:.3g} mrad at high acceleration; {:.3g} to {:.3g} mrad at low".format(*hard, *soft)
    level = records["constant_inertia"].numbers
    cuts = [
        level[name]["pid"][0] - level[name]["mlp"][0]
        for name in ("lag_mrad_accelerating", "lag_mrad_otherwise")
    ]
    conditions = (
        "With the load on the axis the lag falls by {:.2g} mrad at high acceleration and {:.2g} at low."
    )
    return assessment(
        hard[0] - hard[1] > soft[0] - soft[1], measured, conditions.format(*cuts), cuts[0] > cuts[1]
    )


def _predicts_six_axes(records: Records) -> Assessment:
    numbers = records["six_axes"].numbers
    nmse = numbers["nmse"]["mlp"]
    measured = f"NMSE {fmean(nmse):.2g}; by joint {listed(nmse, '.2g')}"
    conditions = f"The paper's random 10% of the training movement scores {numbers['validation_nmse']:.2g}."
    return assessment(fmean(nmse) <= FAIR, measured, conditions)


def _less_lag_on_each_axis(records: Records) -> Assessment:
    lag = records["six_axes"].numbers["lag_mrad"]
    ratios = [fed / plain for fed, plain in zip(lag["mlp"], lag["pid"], strict=True)]
    return assessment(
        max(ratios) < 1, f"lag error with feed-forward over that without, by joint: {listed(ratios, '.2f')}"
    )


def _adapts(change: str, records: Records) -> Assessment:
    online, frozen = (records[f"{change}_{how}"].numbers for how in ("online", "frozen"))
    measured = (
        f"{online['error_mm_before']:.3g} mm before the change; after it {online['error_mm']:.3g} mm when"
        f" learning goes on and {frozen['error_mm']:.3g} mm when it stops"
    )
    return assessment(online["error_mm"] <= CLEARLY * frozen["error_mm"], measured)


_ADAPTS = "Learning leaves at most two thirds of the frozen network's error."

CLAIMS = (
    Claim(
        "mlp_size", f"The network has {PAPER_PARAMETERS} parameters on six axes.", "They are counted.", _size
    ),
    Claim(
        "mlp_similar_to_standard",
        "On one axis with constant inertia, 2000 examples give a prediction like the standard model's.",
        f"Both NMSEs are at most {CLOSE:g} on an unseen movement.",
        _similar,
    ),
    Claim(
        "standard_is_finer",
        "There the standard model is the more detailed of the two.",
        "Its NMSE is lower.",
        _standard_is_finer,
    ),
    Claim(
        "mlp_predicts_asymmetric_load",
        "The network predicts the torque of an asymmetric vertical load.",
        f"The NMSE is at most {CLOSE:g} on an unseen movement.",
        _predicts_load,
    ),
    Claim(
        "mlp_cuts_lag",
        "Feeding that torque forward clearly lowers the lag error.",
        "The rms lag error falls to two thirds or less.",
        _less_lag,
    ),
    Claim(
        "mlp_cuts_lag_accelerating",
        "It does so particularly while the axis accelerates.",
        "The rms lag error falls further above the median acceleration than below it.",
        _less_lag_accelerating,
    ),
    Claim(
        "mlp_predicts_six_axes",
        "On six axes with 8 kg, 10000 examples give a fairly good prediction of a random movement.",
        f"The mean NMSE is at most {FAIR:g} on an unseen movement.",
        _predicts_six_axes,
    ),
    Claim(
        "mlp_cuts_lag_on_each_axis",
        "The prediction is good enough to lower the positioning error of each axis.",
        "The rms lag error of all six joints falls on the unseen movement.",
        _less_lag_on_each_axis,
    ),
    Claim(
        "mlp_adapts_to_friction",
        "Online training adapts to growing friction.",
        _ADAPTS,
        partial(_adapts, "friction"),
    ),
    Claim(
        "mlp_adapts_to_load", "Online training adapts to a shifted load.", _ADAPTS, partial(_adapts, "load")
    ),
)
