"""The closed form of a collective, as a sum over its rounds."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..program import collectives
from ..program.collectives import Moves, Pattern, Phase, segment_count
from ..program.kernels import BUFFER_ADD, BUFFER_COPY, Kernel
from ..program.schedule import NOBODY
from ..spec.arrays import Array, Floats, Ints
from ..spec.results import Term
from .closed_form import ClosedForm
from .paths import barrier_stage, exchange_stage, extrapolated_stage, pipeline_stage
from .primitives import MessageTimes, brief_seconds, message_times
from .rounds import RoundSeconds, Routes, add_round, count_loads, repeated, sampled_rounds
from .sharing import on_routes

_RING_STAGES = 16

_LOG, _ALL_BUT_ONE = "⌈log₂P⌉ α", "(P−1)/P · n β"
_FORMULAS: dict[Pattern, tuple[str, str]] = {
    collectives.ring_reduce_scatter: ("(P−1) α", _ALL_BUT_ONE),
    collectives.ring_allgather: ("(P−1) α", _ALL_BUT_ONE),
    collectives.pairwise_reduce_scatter: ("(P−1) α", _ALL_BUT_ONE),
    collectives.pairwise_allgather: ("(P−1) α", _ALL_BUT_ONE),
    collectives.pairwise_alltoall: ("(P−1) α", _ALL_BUT_ONE),
    collectives.bruck_allgather: (_LOG, _ALL_BUT_ONE),
    collectives.bruck_alltoall: (_LOG, "⌈log₂P⌉ · n/2 · β"),
    collectives.binomial_reduce: (_LOG, "⌈log₂P⌉ n β"),
    collectives.binomial_broadcast: (_LOG, "⌈log₂P⌉ n β"),
    collectives.binomial_scatter: (_LOG, _ALL_BUT_ONE),
    collectives.binomial_gather: (_LOG, _ALL_BUT_ONE),
    collectives.chain_broadcast: ("(S+P−2) α", "(S+P−2) · n/S · β"),
    collectives.chain_reduce: ("(S+P−2) α", "(S+P−2) · n/S · β"),
    collectives.doubling_allreduce: ("(⌊log₂P⌋ + 2f) α", "(⌊log₂P⌋ + 2f) n β"),
    collectives.doubling_allgather: ("(⌊log₂P⌋ + 2f) α", "≈ ((P−1)/P + f) n β"),
    collectives.halving_reduce_scatter: ("(⌊log₂P⌋ + 2f) α", "≈ ((P−1)/P + f) n β"),
    collectives.rabenseifner_allreduce: ("2(⌊log₂P⌋ + f) α", "2((Q−1)/Q + f) n β"),
    collectives.rabenseifner_reduce: ("(2⌊log₂P⌋ + f) α", "(2(Q−1)/Q + f) n β"),
}
_RINGS = {collectives.ring_reduce_scatter: BUFFER_ADD, collectives.ring_allgather: BUFFER_COPY}
_PAIRWISE = {
    collectives.pairwise_reduce_scatter: BUFFER_ADD,
    collectives.pairwise_allgather: BUFFER_COPY,
    collectives.pairwise_alltoall: BUFFER_COPY,
}
_CHAINS: dict[Pattern, Kernel] = {
    collectives.chain_reduce: BUFFER_ADD,
    collectives.chain_broadcast: BUFFER_COPY,
}
_FOLLOWED_HOPS, _PACED_WAVES = 256, 24


def _moving(places: Ints, wave: int, segments: int) -> Array:
    return np.asarray((places <= wave) & (wave - segments < places))


def add_chains(
    form: ClosedForm, chains: Ints, moves: Moves, unpack: Kernel, times: float
) -> RoundSeconds:
    """Add a buffer that goes in segments down `chains`, each a row of workers in sending order.

    In wave t, hop i of a chain carries segment t − i, if there is one.
    """
    machine, size_bytes = form.machine, moves.count * moves.item_bytes
    segments = segment_count(size_bytes, moves.segment_bytes)
    routes = Routes(machine, chains[:, :-1].ravel(), chains[:, 1:].ravel())
    form.bytes_sent[routes.senders] += times * size_bytes
    form.bytes_received[routes.receivers] += times * size_bytes
    packing = brief_seconds(machine, routes.senders, BUFFER_COPY, size_bytes / segments)
    unpacking = brief_seconds(machine, routes.receivers, unpack, size_bytes / segments)
    form.compute_seconds[routes.senders] += times * segments * packing
    form.compute_seconds[routes.receivers] += times * segments * unpacking
    unshared = message_times(machine, routes.senders, routes.receivers, size_bytes / segments)
    hop = repeated(unshared, times, packing, unpacking)
    count_loads(form, routes, repeated(hop, segments)[routes.kept])

    hops = hop.seconds.reshape(len(chains), -1)
    sharing = _sharing_seconds(form, routes, hop, hops.shape[1], segments)
    if form.follows and hops.shape[1] <= _FOLLOWED_HOPS:
        _follow_waves(form, chains, routes, hop, segments)
    else:
        form.follow(pipeline_stage(chains, hops, (segments - 1) * hops.max(axis=1) + sharing))
    chain = hops.sum(axis=1).argmax()
    parts = times * np.array([unshared.latency, unshared.transfer, packing + unpacking])
    parts = parts.reshape(3, *hops.shape)[:, chain]
    latency, transfer, handling = (
        parts.sum(axis=1) + (segments - 1) * parts[:, hops[chain].argmax()]
    )
    return RoundSeconds(latency, transfer, sharing, handling)


def _sharing_seconds(
    form: ClosedForm, routes: Routes, hop: MessageTimes, length: int, segments: int
) -> float:
    """Return by how much the busiest link outlasts the longest flight, over all waves."""
    waves, count = sampled_rounds(segments + length - 1, form.machine.workers)
    places, carried = routes.kept % length, routes.weight * hop.carried_bytes[routes.kept]
    busiest: Floats = np.array(
        [
            form.links.round_seconds(routes.usage, carried * _moving(places, w, segments))
            for w in waves
        ]
    )
    excess = busiest - hop.flight.max()
    return float(count * excess[excess > 1e-9 * busiest].sum())


def _follow_waves(
    form: ClosedForm, chains: Ints, routes: Routes, hop: MessageTimes, segments: int
) -> None:
    """Follow some of the waves in which all hops are busy, and extrapolate the rest."""
    length = chains.shape[1] - 1
    followed, places = min(segments, length + 2 * _PACED_WAVES), np.arange(len(hop.delay)) % length
    waves = []
    for wave in range(followed + length - 1):
        moving = _moving(places, wave, followed)
        ends = routes.senders[moving], routes.receivers[moving]
        waves.append(
            exchange_stage(form.machine, ends, on_routes(form.machine, *ends), hop[moving])
        )
    if followed < segments:
        paced = slice(followed - _PACED_WAVES, followed)
        waves[paced] = [
            extrapolated_stage(chains, waves[paced], (segments - followed) / _PACED_WAVES)
        ]
    form.stages += waves


@dataclass(frozen=True)
class _Round:
    """Messages that are sent at once, in a round that is repeated `times` over."""

    senders: Ints
    receivers: Ints
    size_bytes: Floats
    unpack: Kernel | None
    times: float = 1.0


def _shifted(moves: Moves, distance: int, unpack: Kernel, times: float) -> _Round:
    block = np.full(moves.size, moves.count * moves.item_bytes / moves.size)
    return _Round(moves.ranks, (moves.ranks + distance) % moves.size, block, unpack, times)


def _rounds(form: ClosedForm, phase: Phase) -> list[_Round]:
    """Return a sample of the rounds if there are about P, and all of them if about log P."""
    pattern, moves = phase.pattern, phase.moves
    if pattern in _RINGS:
        return [_shifted(moves, 1, _RINGS[pattern], moves.size - 1)]
    if pattern in _PAIRWISE:
        numbers, times = sampled_rounds(moves.size - 1, form.machine.workers)
        return [_shifted(moves, 1 + number, _PAIRWISE[pattern], times) for number in numbers]
    rounds = []
    for exchange in pattern(moves):
        to, size = exchange.to.of(moves.ranks), exchange.size_bytes.of(moves.ranks)
        sends = to != NOBODY
        rounds.append(_Round(moves.ranks[sends], to[sends], size[sends], exchange.unpack))
    return rounds


def _count_bytes(form: ClosedForm, phase: Phase, rounds: list[_Round], times: float) -> None:
    sent, received = np.zeros((2, phase.groups.size))
    for each in rounds:
        sent[each.senders] += each.times * each.size_bytes
        received[each.receivers] += each.times * each.size_bytes
    form.bytes_sent[phase.groups.members] += times * sent
    form.bytes_received[phase.groups.members] += times * received


def _round_by_round(form: ClosedForm, phase: Phase, times: float) -> RoundSeconds:
    machine, members, total = form.machine, phase.groups.members, RoundSeconds()
    rounds = _rounds(form, phase)
    _count_bytes(form, phase, rounds, times)
    stages = min(phase.moves.size - 1, _RING_STAGES) if phase.pattern in _RINGS else 1
    if rounds[0].times > stages:
        form.follow(barrier_stage(members))
    for each in rounds:
        routes = Routes(
            machine, members[:, each.senders].ravel(), members[:, each.receivers].ravel()
        )
        sizes = np.tile(each.size_bytes, len(members))
        handling = (
            brief_seconds(machine, routes.senders, BUFFER_COPY, sizes),
            brief_seconds(machine, routes.receivers, each.unpack, sizes),
        )
        total += add_round(form, routes, sizes, handling, times * each.times, stages)
    return total


def _add_phase(form: ClosedForm, label: str, phase: Phase, times: float) -> list[Term]:
    library, members = form.machine.library, phase.groups.members
    if phase.call and (fitted := library.seconds(phase.call)):
        _count_bytes(form, phase, _rounds(form, phase), times)
        form.follow(barrier_stage(members, times * fitted))
        return library.terms(label, phase.call, times)
    if phase.pattern in _CHAINS:
        chains = members if phase.pattern == collectives.chain_broadcast else members[:, ::-1]
        seconds = add_chains(form, chains, phase.moves, _CHAINS[phase.pattern], times)
    else:
        seconds = _round_by_round(form, phase, times)
    part = f"{label}: {phase.pattern.__name__.replace('_', ' ')}"
    return seconds.terms(part, *_FORMULAS[phase.pattern], "copying and adding")


def add_collective(
    form: ClosedForm, label: str, phases: Iterable[Phase], times: float = 1.0
) -> None:
    for _, of_level in itertools.groupby(phases, lambda phase: phase.level):
        sides: dict[object, list[Term]] = {}
        for phase in of_level:
            sides.setdefault(phase.groups, []).extend(_add_phase(form, label, phase, times))
        form.terms += max(sides.values(), key=lambda terms: sum(term.seconds for term in terms))
