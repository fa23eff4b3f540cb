"""From the present reference onto waypoints, or to rest, with no step. Time zero is the moment of joining."""

import numpy as np

from robodyn_control.arrays import Mask, Matrix, Vector
from robodyn_control.robot import Robot
from robodyn_control.scales import AT_REST, COUNT
from robodyn_control.tracking import Setpoint
from robodyn_control.trajectories.spline import Spline, move_time, smooth_accelerations, smooth_velocities
from robodyn_control.trajectories.waypoints import SAME_TIME, Refusal, Waypoints
from robodyn_control.tuning import top_speed

RAMP = 0.04
"""Seconds in which braking builds up, and eases off. A step in acceleration would be a step in torque."""
CATCH_UP = 0.25
"""The share of the velocity and acceleration limits that closing a gap may use. The path needs the rest."""
LONG_PIECE = 0.5
"""A longer first piece starts by braking: a quintic that kept the present motion would swing wide."""
VELOCITY_SLACK = 1.1
"""Between its points, a spline exceeds a planner's velocity limit by a few percent."""

_NEGLIGIBLE = np.array([[5e-6], [1e-4], [1e-2]])
"""Gaps in position, velocity and acceleration that are only the error of resampling a path."""


def brake(robot: Robot, state: Setpoint) -> Spline:
    """Stop all joints together at the acceleration limit; up to four times harder before a position limit."""
    for factor in (1, 2, 4):
        stop = _decelerate(state, factor * robot.acceleration_limit)
        if not _outside(robot, stop.final_position, state.position).any():
            break
    return stop


def join(robot: Robot, state: Setpoint, waypoints: Waypoints, start: float) -> Spline:
    """The reference from ``state`` along waypoints whose times count from ``start``, which may be past.

    Where the waypoints do not continue ``state``, the difference is added to them and fades out. The
    result ends at rest. A motion that would pass a position or velocity limit is refused.
    """
    times = waypoints.times + start
    lead_in = times[0] > SAME_TIME
    origin, still = state, np.zeros(robot.joints)
    first_piece = times[0] if lead_in else times[:2][-1] - times[0]
    if first_piece > LONG_PIECE or not waypoints.named.all():
        stop = _decelerate(Setpoint(state.position, state.velocity, still), _headroom(robot, still))
        resting = waypoints.named <= (first_piece > LONG_PIECE)
        origin = Setpoint(*np.where(resting, [stop.final_position, still, still], state))
    knots = _knots(robot, waypoints, times, origin)

    if lead_in:
        early = np.concatenate([np.array(origin)[:, None], knots], axis=1)
        path = _fit(robot, np.append(0.0, times), early, origin)
    if not lead_in or not _starts_gently(robot, path):
        path = _fit(robot, times, knots, origin)
        if lead_in:
            q, v, a = path.at(times[0])
            approach = Setpoint(np.array([q - v * times[0], q]), np.array([v, v]), np.array([still, a]))
            path = Spline.through([0.0, times[0]], approach).then(path)
    path = _bridged(robot, state, path.since(0.0))
    _check_limits(robot, path, state, start, times[-1] if ends_in_motion(waypoints) else np.inf)
    return path


def rejoin(robot: Robot, running: Spline, planned: Spline, time: float) -> Spline:
    """``running`` until ``time``, and ``planned`` from there. Any gap between the two fades out."""
    return running.then(_bridged(robot, running.at(time), planned.delayed(-time).since(0.0)).delayed(time))


def ends_in_motion(waypoints: Waypoints) -> bool:
    return bool((np.abs(waypoints.velocities[-1]) >= AT_REST).any())


def _bridged(robot: Robot, state: Setpoint, path: Spline) -> Spline:
    """``path``, plus its gap from ``state`` at time zero, which fades out."""
    own = path.at(0.0)
    gap = np.array(state) - np.array(own)
    if (np.abs(gap) <= _NEGLIGIBLE).all():
        return path
    return path + _fade(robot, Setpoint(*gap), _headroom(robot, own.acceleration))


def _knots(robot: Robot, waypoints: Waypoints, times: Vector, origin: Setpoint) -> Matrix:
    """(3, N, joints), with every position filled in, and continuous joints on the present turn."""
    knots = np.array([waypoints.positions, waypoints.velocities, waypoints.accelerations])
    knots[:, :, ~waypoints.named] = np.array(origin)[:, None, ~waypoints.named]
    q, v, _ = knots
    if np.isnan(q).any():
        mean = (v + np.vstack([origin.velocity, v[:-1]])) / 2
        q[:] = origin.position + np.cumsum(mean * np.diff(times, prepend=min(times[0], 0))[:, None], axis=0)
    for joint in np.flatnonzero(robot.continuous):
        turns = (origin.position[joint] - np.interp(0.0, times, q[:, joint])) / (2 * np.pi)
        # A first point that lies ahead in time may well be meant to lie half a turn away.
        if times[0] <= SAME_TIME or abs(turns) > 0.75:
            q[:, joint] += 2 * np.pi * round(turns)
    return knots


def _fit(robot: Robot, times: Vector, knots: Matrix, origin: Setpoint) -> Spline:
    """The spline through knots whose missing derivatives are NaN, and its stop."""
    q, v, a = knots.copy()
    if len(times) > 1 and np.isnan(v).any():
        first = _end_velocity(robot, times[:2], q[:2], v[0], origin.velocity)
        last = _end_velocity(robot, times[-2:], q[-2:], v[-1], np.zeros(robot.joints))
        v = np.where(np.isnan(v), smooth_velocities(times, q, first, last), v)
    v = np.nan_to_num(v)
    moving = (np.abs(v[-1]) >= AT_REST).any()
    v[-1] *= moving
    goes_on = moving and not np.isnan(knots[1, -1]).any() and not _contradicts(times[-2:], q[-2:], v[-2:])
    if len(times) > 1 and np.isnan(a).any():
        estimate = smooth_accelerations(times, q, v)
        if np.abs(v[0] - origin.velocity).max() < AT_REST:
            estimate[0] = origin.acceleration
        estimate[-1] *= goes_on or (moving and np.isnan(knots[1, -1]).any())
        a = np.where(np.isnan(a), estimate, a)
    a = np.nan_to_num(a)
    path = Spline.through(times, Setpoint(q, v, a))
    if not moving:
        return path
    stop = brake(robot, Setpoint(q[-1], v[-1], a[-1]))
    if not goes_on:
        stop += _shift(robot, q[-1] - stop.final_position)
    return path.then(stop.delayed(times[-1]))


def _contradicts(times: Vector, positions: Matrix, velocities: Matrix) -> bool:
    """Whether two points' velocities are not those of the motion between them, as where they are fillers."""
    if len(times) < 2:
        return False
    slope = (positions[1] - positions[0]) / (times[1] - times[0])
    fastest = np.abs([slope, *velocities]).max()
    return bool(np.abs(slope - velocities.mean(axis=0)).max() > fastest / 2)


def _end_velocity(robot: Robot, times: Vector, positions: Matrix, given: Vector, wanted: Vector) -> Vector:
    """``wanted``, unless the points lie too close in time to change to it: then their own slope."""
    h = times[1] - times[0]
    slope = (positions[1] - positions[0]) / h
    abrupt = h < LONG_PIECE and (np.abs(slope - wanted) / h > robot.acceleration_limit / 2).any()
    return np.where(np.isnan(given), slope if abrupt else wanted, given)


def _starts_gently(robot: Robot, path: Spline) -> bool:
    h = path.breaks[1]
    _, v, a = np.abs(path.sample(np.linspace(0, h, 9)))
    allowed = np.maximum(robot.acceleration_limit, 1.5 * a[[0, -1]].max(axis=0))
    return bool((v <= VELOCITY_SLACK * top_speed(robot)).all() and (h > LONG_PIECE or (a <= allowed).all()))


def _headroom(robot: Robot, acceleration: Vector) -> Vector:
    """What the path's own acceleration, and closing a gap in position, leave for a gap in velocity."""
    limit = robot.acceleration_limit
    return np.maximum((1 - CATCH_UP) * limit - np.abs(acceleration), CATCH_UP * limit)


def _fade(robot: Robot, gap: Setpoint, limit: Vector) -> Spline:
    """From ``gap`` to zero: the acceleration dies away, the velocity is braked, and the rest is made up."""
    zero = np.zeros(robot.joints)
    stop = _decelerate(Setpoint(gap.position, gap.velocity, zero), limit, at_rest=0)
    flat = np.zeros((2, robot.joints))
    ease = Spline.through([0.0, RAMP / 2], Setpoint(flat, flat, np.array([gap.acceleration, zero])))
    return stop + ease + _shift(robot, -stop.final_position)


def _shift(robot: Robot, distance: Vector) -> Spline:
    """From rest at zero to rest at ``distance``."""
    duration = move_time(distance, CATCH_UP * robot.velocity_limit, CATCH_UP * robot.acceleration_limit)
    return Spline.rest_to_rest([0.0, max(float(duration), RAMP)], np.array([0 * distance, distance]))


def _decelerate(state: Setpoint, limit: Vector, at_rest: float = AT_REST) -> Spline:
    """The acceleration ramps to a constant, stays there, and ramps to zero."""
    q, v, a = state
    if (np.abs(v) <= at_rest).all():
        return Spline.constant(q)
    to_lose = v + a * RAMP / 2
    span = max((np.abs(to_lose) / limit).max(), 2 * RAMP)
    steady = -to_lose / span
    coefficients = np.zeros((4, 6, len(q)))
    for piece, (h, following) in enumerate([(RAMP, steady), (span - RAMP, steady), (RAMP, 0 * steady)]):
        jerk = (following - a) / h
        coefficients[piece, :4] = q, v, a / 2, jerk / 6
        q, v, a = q + h * (v + h * (a / 2 + h * jerk / 6)), v + h * (a + h * jerk / 2), following
    coefficients[3, 0] = q
    return Spline(np.array([0.0, RAMP, span, span + RAMP]), coefficients)


def _outside(robot: Robot, positions: Matrix, present: Vector) -> Mask:
    """An arm that stands beyond a limit may stay there, or move back. A spline to a limit overshoots it."""
    below = positions < np.minimum(robot.lower, present) - COUNT
    return below | (positions > np.maximum(robot.upper, present) + COUNT)


def _check_limits(robot: Robot, path: Spline, state: Setpoint, start: float, until: float) -> None:
    """The stop after ``until`` is not held against the sender, whose next piece should replace it."""
    times, q, v = path.probe()
    own = (times <= until)[:, None]
    excess = own * np.abs(v) / np.maximum(top_speed(robot), np.abs(state.velocity))
    row, joint = np.unravel_index(excess.argmax(), excess.shape)
    if excess[row, joint] > VELOCITY_SLACK:
        raise Refusal(
            f"{robot.joint_names[joint]} would move at {abs(v[row, joint]):.3g}, past its velocity limit of"
            f" {top_speed(robot)[joint]:g}, {times[row] - start:.3f} s into the trajectory"
        )
    for row, joint in np.argwhere(own & _outside(robot, q, state.position))[:1]:
        raise Refusal(
            f"{robot.joint_names[joint]} would leave its range of {robot.lower[joint]:g} to"
            f" {robot.upper[joint]:g}, {times[row] - start:.3f} s into the trajectory"
        )
