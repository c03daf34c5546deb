"""What the field's usual names say: a column's kind, and a dimension's group and type."""

import itertools
import re
from collections.abc import Sequence
from functools import lru_cache

from robomill.core.meaning import ActionType, Dimension, Kind, Meaning, width_of

_ENDINGS = {"done", "dones", "last", "terminal", "terminals", "terminated", "truncated", "timeouts"}
_OUTCOMES = {"success", "successful", "fail", "failure"}
_ENDINGS |= _OUTCOMES
_COMMANDS = {"action", "actions", "cmd", "command", "commands", "dpos", "dquat"}
_REWARDS = {"reward", "rewards"}
_OF_MANY = {"total", "cumulative", "cum", "accumulated", "sum", "episode", "mean", "avg", "max"}
_OBSERVATIONS = {"obs", "observation", "observations", "state", "states"}
_DELTAS = {"delta", "deltas", "rel", "relative", "increment", "displacement", "displacements"}
_DELTAS |= {"dx", "dy", "dz", "droll", "dpitch", "dyaw", "drx", "dry", "drz", "dpos", "dquat"}
_VELOCITIES = {"vel", "qvel", "velocity", "velocities", "twist", "vx", "vy", "vz"}
_ABSOLUTE = {"abs", "absolute", "qpos"}

_LABELS = {"intervention", "subtask", "stage", "phase", "label", "mode", "discount"}
_TERMINATES = ("terminate", "episode")  # Open X-Embodiment's flag, which may be one-hot.

# The first that fits counts, so a wrist's roll is of the arm, and a hand's thumb of the hand.
_PARTS = (
    ("gripper", r"grip\w*|jaw"),
    ("hand", r"hand|fingers?|thumb|index|middle|ring|pinky"),
    ("head", r"head|neck"),
    ("waist", r"torso|spine"),
    ("leg", r"leg|hip|knee|ankle"),
    ("arm", r"arm|forearm|shoulder|elbow|wrist|joints?|waist"),
    ("eef", r"eef?|tcp|tool|effector|cartesian"),
    ("base", r"base|wheel|chassis"),
    ("eef", r"d?([qr]?[xyz]|q?w|roll|pitch|yaw)"),
)
_AXES = {"x", "y", "z", "roll", "pitch", "yaw", "rx", "ry", "rz", "qx", "qy", "qz", "qw"}
_JOINTS = {"shoulder", "elbow", "wrist", "hip", "ankle", "head", "neck", "waist", "torso", "joint"}
# The last words of consecutive dimensions.
_ROTATIONS = {
    ("roll", "pitch", "yaw"): "euler_xyz",
    ("droll", "dpitch", "dyaw"): "euler_xyz",
    ("rx", "ry", "rz"): "axis_angle",
    ("drx", "dry", "drz"): "axis_angle",
    ("wx", "wy", "wz"): "axis_angle",
    ("qx", "qy", "qz", "qw"): "quat_xyzw",
    ("qw", "qx", "qy", "qz"): "quat_wxyz",
}
_FORM_WORDS = {"axis": "axis_angle", "rotvec": "axis_angle", "quat": "quat", "dquat": "quat"}
_FORM_WORDS |= {"quaternion": "quat", "euler": "euler_xyz", "rpy": "euler_xyz"}
_FORM_WORDS |= {"rot": "euler_xyz", "rotation": "euler_xyz"}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`kLeftHand_thumb2` gives k, left, hand and thumb."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def is_ending(key: str) -> bool:
    """Whether its last value says how the episode ended."""
    *_, last = "", *words_of(key)
    return last in {*_ENDINGS, *_REWARDS, "discount"} or words_of(key)[-2:] == _TERMINATES


def is_outcome(key: str) -> bool:
    """Whether it says what the episode achieved, and not just that it is over."""
    *_, last = "", *words_of(key)
    return last in _OUTCOMES | _REWARDS


def is_next_observation(key: str) -> bool:
    """Whether it shows what its frame's step led to."""
    pairs = itertools.pairwise(words_of(key))
    return any(first == "next" and second in _OBSERVATIONS for first, second in pairs)


def is_beginning(key: str) -> bool:
    return words_of(key)[-2:] == ("is", "first")


@lru_cache(maxsize=1024)
def meaning_named(key: str, names: tuple[str, ...], width: int) -> Meaning:
    """What the names of a column and of its dimensions say."""
    kind = _kind_named(key)
    if kind != "target":
        return Meaning(kind, kind and "names")
    return Meaning(kind, "names", dimensions_named(key, names, width))


@lru_cache(maxsize=1024)
def dimensions_named(key: str, names: tuple[str, ...], width: int) -> tuple[Dimension, ...]:
    """A dimension's own name comes before that of its column."""
    names = names if len(names) == width else ()
    groups = _groups_named(names or [key] * width)
    groups = groups if set(groups) != {"other"} else [""] * width
    forms = _rotations_named(names or [key] * width * (width in (3, 4))) or [None] * width
    # The gripper in a column such as `delta_actions` is mostly no delta.
    is_apart = [is_gripper(group) and not is_gripper(key) for group in groups]
    types = [
        _action_type_named(name) or (None if apart else _action_type_named(key))
        for name, apart in zip(names or [key] * width, is_apart, strict=True)
    ]
    return tuple(
        Dimension(rotation=form).grouped(group, "names").typed(action_type, "names")
        for group, form, action_type in zip(groups, forms, types, strict=True)
    )


def _kind_named(key: str) -> Kind | None:
    words = words_of(key)
    if _LABELS.intersection(words[-1:]) or words[-2:] == _TERMINATES:
        return "label"
    if _REWARDS.intersection(words[-1:]) and _OF_MANY.isdisjoint(words):
        return "increment"
    if is_beginning(key) or _ENDINGS.intersection(words[-1:]):
        return "event"
    return None if _COMMANDS.isdisjoint(words) else "target"


def _action_type_named(name: str) -> ActionType | None:
    words = set(words_of(name))
    if words & _DELTAS or {"world", "vector"} <= words:
        return "delta"
    if words & _VELOCITIES:
        return "velocity"
    # LeRobot ends the name of a motor's position so. Elsewhere `pos` is also a step in position.
    return "absolute" if words & _ABSOLUTE or name.endswith(".pos") else None


def is_gripper(group: str | None) -> bool:
    return _part_of(words_of(group or "")) in ("gripper", "hand")


def _groups_named(names: Sequence[str]) -> list[str]:
    """Such as `arm` and `gripper`, or `left_arm`, `left_hand`, `right_arm` and `waist`."""
    groups = []
    for name, limb in zip(names, _twin_prefixes(names), strict=True):
        words = words_of(name)
        part, side = _part_of(words), next((w for w in words if w in ("left", "right")), None)
        # ALOHA calls an arm's first joint its waist; a humanoid's waist has an axis and no side.
        if "waist" in words and not side and _AXES.intersection(words):
            part = "waist"
        if limb and not side and (part == "other" or part in words_of(limb)):
            groups.append(limb)
        else:
            groups.append("_".join(filter(None, [side or limb, part])))
    return groups


def _twin_prefixes(names: Sequence[str]) -> list[str | None]:
    """Limbs such as arm1 and arm2, which have the same four or more joints."""
    parted = [re.split(r"[_./ -]", name, maxsplit=1) for name in names]
    joints: dict[str, list[str]] = {}
    for prefix, *rest in parted:
        joints.setdefault(prefix, []).extend(rest)
    limbs = [own for own in joints.values() if len(own) > 3]
    return [prefix if limbs.count(joints[prefix]) > 1 else None for prefix, *_ in parted]


def _part_of(words: Sequence[str]) -> str:
    fitting = (p for p, fits in _PARTS if any(re.fullmatch(fits, word) for word in words))
    part = next(fitting, "other")
    is_pose = part in ("gripper", "hand") and words[-1] in _AXES and "thumb" not in words
    return "eef" if is_pose else part


def _rotations_named(names: Sequence[str]) -> list[str | None]:
    """The form of the rotation that each dimension belongs to. `quat` leaves its order open."""
    words = [words_of(name) for name in names]
    ends = tuple(own[-1] if own and _JOINTS.isdisjoint(own) else "" for own in words)
    said = [next(filter(None, map(_FORM_WORDS.get, own)), None) for own in words]
    forms: list[str | None] = []
    while (at := len(forms)) < len(names):
        form = next((f for own, f in _ROTATIONS.items() if ends[at : at + len(own)] == own), None)
        if (named := said[at]) and not form:
            run = slice(at, at + width_of(named))
            form = named if all(ends[run]) and said[run] == [named] * width_of(named) else None
        forms += [form] * (width_of(form) if form else 1)
    return forms
