"""The closed form of a buffer that goes down chains of workers in segments.

In wave t, hop i of a chain carries segment t − i, if there is one.
"""

from __future__ import annotations

import numpy as np

from ..program.collectives.moves import Moves
from ..program.collectives.trees import segment_count
from ..program.work import BUFFER_COPY, Kernel
from ..spec.arrays import Array, Floats, Ints
from .closed_form import ClosedForm
from .hockney import MessageTimes, brief_seconds, message_times
from .paths import exchanging, keeping_pace, pipelining
from .rounds import RoundSeconds, Routes, count_loads, repeated, sampled_rounds
from .sharing import on_routes

_FOLLOWED_HOPS, _PACED_WAVES = 256, 24


def _moving(places: Ints, wave: int, segments: int) -> Array:
    return np.asarray((places <= wave) & (wave - segments < places))


def add_chains(
    form: ClosedForm, chains: Ints, moves: Moves, unpack: Kernel, times: float
) -> RoundSeconds:
    """`chains` has a row of workers for each, from the first sender on."""
    machine, size_bytes = form.machine, moves.count * moves.item_bytes
    segments = segment_count(size_bytes, moves.segment_bytes)
    routes = Routes(machine, chains[:, :-1].ravel(), chains[:, 1:].ravel())
    form.bytes_sent[routes.senders] += times * size_bytes
    form.bytes_received[routes.receivers] += times * size_bytes
    packing = brief_seconds(machine, routes.senders, BUFFER_COPY, size_bytes / segments)
    unpacking = brief_seconds(machine, routes.receivers, unpack, size_bytes / segments)
    form.compute_seconds[routes.senders] += times * segments * packing
    form.compute_seconds[routes.receivers] += times * segments * unpacking
    plain = message_times(machine, routes.senders, routes.receivers, size_bytes / segments)
    hop = repeated(plain, times, packing, unpacking)
    count_loads(form, routes, repeated(hop, segments)[routes.kept])

    hops = hop.seconds.reshape(len(chains), -1)
    sharing = _sharing_seconds(form, routes, hop, hops.shape[1], segments)
    if form.follows and hops.shape[1] <= _FOLLOWED_HOPS:
        _follow_waves(form, chains, routes, hop, segments)
    else:
        form.follow(pipelining(chains, hops, (segments - 1) * hops.max(axis=1) + sharing))
    chain = hops.sum(axis=1).argmax()
    parts = times * np.array([plain.latency, plain.transfer, packing + unpacking])
    parts = parts.reshape(3, *hops.shape)[:, chain]
    latency, transfer, handling = (
        parts.sum(axis=1) + (segments - 1) * parts[:, hops[chain].argmax()]
    )
    return RoundSeconds(latency, transfer, sharing, handling)


def _sharing_seconds(
    form: ClosedForm, routes: Routes, hop: MessageTimes, length: int, segments: int
) -> float:
    """By how much the busiest link outlasts the longest flight, over all waves."""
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
    """Some of the waves in which all hops are busy are followed, and the rest keep their pace."""
    length = chains.shape[1] - 1
    followed, places = min(segments, length + 2 * _PACED_WAVES), np.arange(len(hop.delay)) % length
    waves = []
    for wave in range(followed + length - 1):
        moving = _moving(places, wave, followed)
        ends = routes.senders[moving], routes.receivers[moving]
        waves.append(exchanging(form.machine, ends, on_routes(form.machine, *ends), hop[moving]))
    if followed < segments:
        paced = slice(followed - _PACED_WAVES, followed)
        waves[paced] = [keeping_pace(chains, waves[paced], (segments - followed) / _PACED_WAVES)]
    form.stages += waves
