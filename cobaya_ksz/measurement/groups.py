"""Which measurements share an unknown. A private copy of a shared unknown would average its error down."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from cobaya_ksz.errors import InputError
from cobaya_ksz.measurement.descriptions import completed, contradiction, is_described, same_galaxies
from cobaya_ksz.measurement.types import GalaxyMeasurement, Measurement


def sample_groups(measurements: Sequence[Measurement]) -> list[list[int]]:
    """The indices of the kSZ and lensing measurements that have the same galaxies, in order of first appearance.

    Two belong together if they have one `sample` label, or describe their galaxies alike up to rounding, and so
    does whatever belongs with either. Data without galaxies are in no group, and the others in exactly one.
    """
    members = _with_galaxies(measurements)
    leader = {index: index for index in members}
    for (i, first), (j, second) in combinations(members.items(), 2):
        if leader[i] != leader[j] and (_one_label(first, second) or _described_alike(first, second)):
            kept, merged = sorted([leader[i], leader[j]])
            leader = {index: kept if own == merged else own for index, own in leader.items()}
    return [[i for i, own in leader.items() if own == index] for index in sorted(set(leader.values()))]


def survey_groups(measurements: Sequence[Measurement], key: str) -> list[list[int]]:
    """The indices of the measurements that share one error of the factor `key`, in order of first appearance.

    Those with one `survey` label form a group, and so do all those without a label. A group has one unit
    normal u, and each member's factor is its own mean + sigma u. A fixed factor is in no group.
    """
    groups: dict[str, list[int]] = {}
    for index, own in enumerate(measurements):
        if hasattr(own, key) and getattr(own, key).sigma:
            groups.setdefault(_survey(own).casefold(), []).append(index)
    return list(groups.values())


def share_surveys(measurements: Sequence[Measurement]) -> list[Measurement]:
    """The measurements with one spelling of each `survey`. Raises `InputError` if a survey has two factors."""
    first_of: dict[tuple[str, str], Measurement] = {}
    shared = []
    for own in measurements:
        for key, fix in own.shared_by_survey.items() if _survey(own) else ():
            first = first_of.setdefault((key, _survey(own).casefold()), own)
            if getattr(first, key) != getattr(own, key):
                raise InputError(
                    f"{first.path} and {own.path} share the `survey` {_survey(first)!r}, and so one `{key}`, but "
                    f"give different ones. Make them equal: {fix}. Or use different `survey` labels."
                )
            if _survey(own) != _survey(first):
                own = replace(own, survey=_survey(first))  # type: ignore[call-arg]
        shared.append(own)
    return shared


def share_galaxies(measurements: Sequence[Measurement]) -> list[Measurement]:
    """The measurements, each with all that any file says of its galaxies.

    Raises `InputError` if two files contradict each other about one `sample`, or if nothing fixes its halos.
    """
    members = _with_galaxies(measurements)
    shared = list(measurements)
    for index, own in members.items():
        # A file without a label stays with the labelled ones that it matches, when those are completed.
        twins = (other for other in members.values() if other.sample and _described_alike(own, other))
        labelled = own if own.sample else next(twins, own)
        peers = [own, *(other for other in members.values() if _one_label(labelled, other))]
        described = [(peer, peer.galaxies) for peer in dict.fromkeys(peers) if peer.galaxies]
        if not described:
            raise InputError(
                f"{own.path}: no file describes the galaxies of the `sample` {own.sample!r}. "
                "Add `galaxies` here, or fit it together with a file that has that `sample` and its `galaxies`."
            )
        for (first, ours), (second, theirs) in combinations(described, 2):
            if field := contradiction(ours, theirs):
                raise InputError(
                    f"{first.path} and {second.path} share the `sample` {labelled.sample!r}, but differ in "
                    f"{field}. Give both the same `galaxies`, those of the whole sample, or use two labels."
                )
        galaxies = completed([galaxies for _, galaxies in described])
        if not is_described(galaxies) and not any(peer.weighs_halos for peer in peers):
            raise InputError(
                f"{own.path}: nothing says which halos the `sample` {own.sample!r} lives in. Add "
                "`log_mean_halo_mass`, `number_density_h3_Mpc3`, `hod` or `spectrum` to `galaxies`, "
                "or fit it together with a lensing file of that `sample`."
            )
        if galaxies is not own.galaxies:
            shared[index] = replace(own, galaxies=galaxies)  # type: ignore[call-arg]
    return shared


def _with_galaxies(measurements: Sequence[Measurement]) -> dict[int, GalaxyMeasurement]:
    return {i: own for i, own in enumerate(measurements) if isinstance(own, GalaxyMeasurement)}


def _one_label(first: GalaxyMeasurement, second: GalaxyMeasurement) -> bool:
    return bool(first.sample and second.sample and first.sample.casefold() == second.sample.casefold())


def _described_alike(first: GalaxyMeasurement, second: GalaxyMeasurement) -> bool:
    return bool(first.galaxies and second.galaxies and same_galaxies(first.galaxies, second.galaxies))


def _survey(measurement: Measurement) -> str:
    return getattr(measurement, "survey", None) or ""
