"""Which level of folders is the class, the split, the fold or the patient."""

import collections
import difflib
import re
from collections.abc import Mapping, Sequence

from ..errors import InputError, arg, listed
from ..text import spelling_key, words
from .manifest import WAY_OUT, split_named
from .walk import is_generic

Folders = Mapping[tuple[str, ...], int]
"""The number of images in each folder, by its parts."""

ROLES = ("class", "split", "fold", "patient")
ANY = "*"

_PERSON = "patient|subject|participant|case"
_FOLD = re.compile(r"(fold|cv|kfold|split) \d+|\d+ fold")
_PATIENT = re.compile(rf"({_PERSON}|p|pt|pat|pid|id|sub|subj|s)( id)? \d+.*|\d{{3,}}( \d+)*")
_SITE = re.compile(r"(site|centre|center|hospital|clinic) (\d+|\w)\b.*")
_OTHER = re.compile(
    r"(scanner|batch|series|study|session|ses|visit|part|day) (\d+|\w)\b.*|\d{4} \d\d \d\d"
)
_LABELLED = re.compile(
    rf"(?i)((?:{_PERSON}|study|visit|exam|scan|series|p|pt|id|sub|s)?[ _-]?\d+)"
    r"[ _-]+([^\W\d_][^\d]*)"
)
_OUTCOMES = {
    *("positive", "negative", "pos", "neg", "normal", "abnormal", "benign", "malignant"),
    *("healthy", "control", "ill", "sick", "well", "tumor", "tumour", "cancer"),
}
_VIEWS = {"left", "right", "l", "r", "od", "os", "ap", "pa", "lateral", "frontal", "pre", "post"}


def with_label_levels(
    parts: dict[str, tuple[str, ...]], pattern: str | None
) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """Make one more level of the labels that end folders' names, as in `study1_positive`.

    Args:
        parts: The levels of each folder.
        pattern: A stated layout, which must then have that further level.

    Returns:
        The levels, and the labels if there are any.
    """
    matches = {
        folder: _LABELLED.fullmatch(levels[-1]) for folder, levels in parts.items() if levels
    }
    pieces = {folder: match.groups() for folder, match in matches.items() if match}
    labels = sorted({spelling_key(label) for _, label in pieces.values()})
    if len(pieces) < len(matches) or not 1 < len(labels) <= len(pieces) / 2 or _VIEWS & set(labels):
        return parts, []
    above = dict.fromkeys((levels[:-1] for levels in parts.values()), 1)
    names = (_names(above, level) for level in range(max(map(len, above))))
    has_rival = any(
        some[1:] and not _kind(some) and not all(map(split_named, some)) for some in names
    )
    is_numbered_class = len({levels[-1] for levels in parts.values() if levels}) == len(
        labels
    ) and all(number.isdecimal() for number, _ in pieces.values())
    fits = len(parse(pattern)) > max(map(len, parts.values())) if pattern else not is_numbered_class
    if not fits or (has_rival and not pattern and not _OUTCOMES & set(labels)):
        return parts, []
    return parts | {folder: (*parts[folder][:-1], *ends) for folder, ends in pieces.items()}, labels


def parse(pattern: str) -> list[str]:
    """Return the roles in a pattern such as "site/patient/class". Other words name columns."""
    roles = [part.strip(" {}<>").lower() for part in re.split(r"[/\\]", pattern.strip("/\\"))]
    roles = ["class" if role == "label" else role or ANY for role in roles]
    for role in set(roles) - set(ROLES):
        if close := difflib.get_close_matches(role, ROLES, 1, 0.75):
            raise InputError(f"{arg('layout')} has the level {role!r}. Did you mean {close[0]}?")
    if "class" not in roles or any(roles.count(role) > 1 for role in ROLES):
        raise InputError(
            f"{arg('layout')} names each level of folders, as in 'split/patient/class'. It needs "
            "class, and takes split, fold and patient once each, and * for any other."
        )
    return roles


def _names(folders: Folders, level: int) -> list[str]:
    return sorted({parts[level] for parts in folders if len(parts) > level})


def fits(pattern: str | None, folders: Folders, known: Sequence[str]) -> bool:
    """Say whether a model's stored layout finds its classes here, and reaches all the files."""
    if not pattern or min(map(len, folders), default=0) < len(roles := parse(pattern)):
        return False
    classes = set(map(spelling_key, _names(folders, roles.index("class"))))
    splits = _names(folders, roles.index("split")) if "split" in roles else ()
    return bool(classes & set(map(spelling_key, known))) and all(map(split_named, splits))


def _all_match(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    return all(pattern.fullmatch(" ".join(words(name))) for name in names)


def _kind(names: Sequence[str]) -> str | None:
    """Return the role that names show by themselves, or None if they could be classes."""
    for role, pattern in (("fold", _FOLD), (ANY, _SITE), (ANY, _OTHER), ("patient", _PATIENT)):
        if _all_match(pattern, names):
            return role
    return None


def _is_split(folders: Folders, level: int) -> bool:
    """Say whether a level is the split. Beside other names, a "train" of images is a class."""
    names = _names(folders, level)
    if all(map(split_named, names)):
        return len(set(map(split_named, names))) > 1 or all(len(words(n)) < 3 for n in names)
    holders = {parts[level] for parts in folders if len(parts) > level + 1}
    return "train" in map(split_named, holders)


def _repeats(folders: Folders, level: int, above: int) -> bool:
    """Say whether most images lie in a subfolder whose name occurs under several folders above."""
    deep = {parts: count for parts, count in folders.items() if len(parts) > level}
    parents = collections.defaultdict(set)
    for parts in deep:
        parents[spelling_key(parts[level])].add(spelling_key(parts[above]))
    shared = sum(n for parts, n in deep.items() if len(parents[spelling_key(parts[level])]) > 1)
    return shared > sum(folders.values()) / 2


def infer(folders: Folders, known: Sequence[str], root: object) -> list[str]:
    """Guess the role of each level, or raise an error that shows the rival readings.

    No level is "class" if the folders have no classes.

    Args:
        folders: Where the images are.
        known: A model's classes. The level that has them is the class.
        root: The folder, for messages.
    """
    roles = [ANY] * max(map(len, folders))
    keys = set(map(spelling_key, known))
    matched = [len(keys & set(map(spelling_key, _names(folders, n)))) for n in range(len(roles))]
    settled = matched.index(max(matched)) if any(matched) else None
    free = []
    for level in range(len(roles)):
        if level != settled and _is_split(folders, level) and "split" not in roles:
            roles[level] = "split"
            folders = {p: n for p, n in folders.items() if p[level:] == () or split_named(p[level])}
        elif level == settled or not _is_split(folders, level):
            free.append(level)
    names = {level: _names(folders, level) for level in free}
    kinds = {level: _kind(names[level]) for level in free if names[level]}
    for level in [level for level, kind in kinds.items() if kind == "fold"][:1]:
        roles[level] = "fold"
        del kinds[level]
    varied = [level for level in kinds if len(set(map(spelling_key, names[level]))) > 1]
    single = [level for level in kinds if level not in varied and not is_generic(names[level][0])]
    if settled is not None:
        class_level = settled
    elif varied and not (single and single[0] < varied[0] and kinds[varied[0]] and not varied[1:]):
        class_level = _class_level(folders, varied, kinds, roles, root)
    elif single:
        class_level = single[0]
    else:
        return roles
    roles[class_level] = "class"
    for level in varied:
        if level != class_level and "site" not in roles and _all_match(_SITE, names[level]):
            roles[level] = "site"
    for level in varied:
        # Numbered folders that each belong to one class are taken for patients too.
        numbered = kinds[level] is None and all(re.search(r"\d", name) for name in names[level])
        unique = level > class_level and numbered and not _repeats(folders, level, class_level)
        several = len(names[level]) >= 2 * len(names[class_level])
        if roles[level] == ANY and (kinds[level] == "patient" or (unique and several)):
            roles[level] = "patient"
            break
    return roles


def _class_level(
    folders: Folders,
    varied: Sequence[int],
    kinds: Mapping[int, str | None],
    roles: Sequence[str],
    root: object,
) -> int:
    first = varied[0]
    rivals = [n for n in varied[1:] if kinds[n] is None and _repeats(folders, n, first)]
    people = _all_match(re.compile(rf"({_PERSON})\b.*"), _names(folders, first))
    if not rivals and not people and kinds[first] != ANY:
        return first
    if len(rivals) == 1 and kinds[first]:
        return rivals[0]
    if not rivals and not people and len(varied) == 1:
        return first

    def reading(level: int) -> str:
        other = (rivals or [first])[0] if level == first else first
        words = {other: ANY if kinds[other] == ANY else "patient", level: "class"}
        pattern = "/".join(words.get(n, role) for n, role in enumerate(roles[: max(words) + 1]))
        names = _names(folders, level)
        more = f" and {len(names) - 6} more" if len(names) > 6 else ""
        return f"{arg('layout', pattern)} makes the classes {', '.join(names[:6])}{more}"

    cause = "Its names are not those of classes."
    if rivals:
        cause = "The same subfolders repeat under several folders."
    heading = (
        f"It is not clear which level of folders in {root} is the class. {cause} Choose a layout "
        f"below, with * for a level that is neither class nor patient. {WAY_OUT}"
    )
    readings = [reading(level) for level in (first, *(rivals or varied[1:]))]
    raise InputError(listed(heading, readings))
