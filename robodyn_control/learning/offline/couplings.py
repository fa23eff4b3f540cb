"""Motors that turn with two neighbouring joints, as in many wrists, differentials and belt drives."""

from dataclasses import replace

import numpy as np

from robodyn_control.arrays import Vector
from robodyn_control.learning.dataset import Dataset
from robodyn_control.learning.offline.evidence import CLEAR_GAIN, ROWS, USUAL_ERROR, count_facts, sizes
from robodyn_control.learning.offline.lagrangian import first_series
from robodyn_control.learning.offline.structured import normal_equations
from robodyn_control.models.drives import Drives
from robodyn_control.models.lagrangian import POTENTIAL


def with_couplings(dataset: Dataset) -> Dataset:
    """Where the layout gives none, with each sum or difference of two joints that the data clearly shows."""
    examples, own = dataset.examples.thinned(ROWS), np.eye(len(dataset.joint_names))
    if dataset.couplings is not None:
        return dataset
    series, spread = first_series(examples, dataset.prismatic, dataset.gravity)
    plain = np.abs(series.terms[:, 3:]).sum(axis=1) <= 2 * (series.terms[:, 0] == POTENTIAL)
    links, usual = series.with_terms(series.terms[plain]), sizes(examples)
    drives = Drives.at_speed(usual[1], [*(own[:-1] + own[1:]), *(own[:-1] - own[1:])])
    spread = np.r_[spread[plain], drives.spread(*usual)]
    normal = normal_equations(examples, count_facts(dataset.examples), links, drives, 0 * spread)
    drive_of = np.r_[
        np.zeros(links.size + 2 * len(own)), np.tile(range(drives.count), 2 + len(drives.widths))
    ]

    def errors(chosen: list[int], noise: Vector) -> Vector:
        columns = np.flatnonzero(np.isin(drive_of, chosen))
        return normal.fit(normal.fit(noise, spread, columns)[1], spread, columns)[1]

    chosen = list(range(len(own)))
    noise = errors(chosen, errors(chosen, USUAL_ERROR * usual[0]))
    while trials := {row: errors([*chosen, row], noise) for row in range(drives.count) if row not in chosen}:
        row = min(trials, key=lambda row: np.log(trials[row]).sum())
        if np.min(trials[row] / noise) > CLEAR_GAIN:
            break
        chosen, noise = [*chosen, row], trials[row]
    return replace(dataset, couplings=list(drives.rows[chosen[len(own) :]]))
