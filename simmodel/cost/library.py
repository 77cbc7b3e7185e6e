"""Decides what a call of MPI or NCCL costs: a fit to logs, NCCL's model, or its own messages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from ..program.schedule import Groups, LibraryCall, Pace, Round, Schedule
from .fits import Fits
from .flow_plans import FlowPlan, Hardware, Layout, layouts

_WHOLE = 1 - 1e-9
_Key = tuple[str, int, str, int, bytes]


def _key(call: LibraryCall) -> _Key:
    groups = call.groups
    return call.collective, call.size_bytes, call.algorithm, groups.size, groups.members.tobytes()


class Library:
    """Turns library calls into flow plans. Its notes and uncertainty cover the calls so far."""

    def __init__(self, hardware: Hardware) -> None:
        calibration = hardware.cluster.calibration
        self._hardware, self._logs = hardware, calibration.logs if calibration else None
        self.has_fits = bool(self._logs and self._logs.collectives)
        fits = self._logs.collectives if self._logs else ()
        self.fits = Fits(fits, on_devices=hardware.devices is not None)
        self._layouts: dict[tuple[int, bytes], list[Layout]] = {}
        self._fitted: dict[_Key, list[FlowPlan]] = {}
        self._modelled: dict[_Key, list[FlowPlan]] = {}
        self._rounds: dict[tuple[FlowPlan, float], list[Round]] = {}
        self._priced: WeakKeyDictionary[Schedule, Schedule | None] = WeakKeyDictionary()
        self._choices: dict[str, dict[str, None]] = {}

    @property
    def uses_nccl_constants(self) -> bool:
        """Whether any call so far was priced by NCCL's model, for want of a fit."""
        return bool(self._choices)

    @property
    def may_replace_exchanges(self) -> bool:
        """Whether a fit or NCCL's model may price a collective in place of its own messages."""
        return bool(self.has_fits or self._hardware.devices)

    def notes(self) -> Iterator[str]:
        yield from self.fits.notes
        if self._choices:
            chosen = "; ".join(
                f"{name} as {' or '.join(sorted(ways))}"
                for name, ways in sorted(self._choices.items())
            )
            yield f"Collectives follow NCCL's own constants, and were not measured: {chosen}."

    def _layouts_of(self, groups: Groups) -> list[Layout]:
        if (key := (groups.size, groups.members.tobytes())) not in self._layouts:
            node_of = self._hardware.endpoints.workers["node"].astype(int)
            self._layouts[key] = layouts(groups, node_of)
        return self._layouts[key]

    def fitted(self, call: LibraryCall | None) -> list[FlowPlan]:
        """Return a call's plans from the fits, or none unless each of its groups has a fit."""
        if not (call and self.has_fits and call.algorithm in ("auto", "native")):
            return []
        if (key := _key(call)) not in self._fitted:
            self._fitted[key] = self._fit(call) if call.groups.size > 1 else []
        return self._fitted[key]

    def _fit(self, call: LibraryCall) -> list[FlowPlan]:
        from . import fitted_plans

        assert self._logs
        spread = self._layouts_of(call.groups)
        shapes = [(each.nodes, -(-call.groups.size // each.nodes)) for each in spread]
        fits = [fit for shape in shapes if (fit := self.fits.find(call.collective, *shape))]
        if len(fits) < len(shapes):
            return []
        for fit, shape in zip(fits, shapes, strict=True):
            self.fits.note_use(fit, call.size_bytes, *shape)
        return [
            fitted_plans.plan(self._hardware, self._logs, fit, call, layout)
            for fit, layout in zip(fits, spread, strict=True)
        ]

    def by_nccl(self, call: LibraryCall) -> list[FlowPlan]:
        """Return the plans of a call between GPUs, which also count its bytes."""
        if (key := _key(call)) not in self._modelled:
            from . import nccl

            plans = [
                nccl.plan(self._hardware, call, each) for each in self._layouts_of(call.groups)
            ]
            if fitted := self.fitted(call):
                plans = [plan.counting() for plan in plans] + fitted
            for plan in () if fitted else plans:
                self._choices.setdefault(call.collective, {})[plan.name] = None
            self._modelled[key] = plans
        return self._modelled[key]

    def priced(self, schedule: Schedule) -> Schedule:
        """Return the schedule with the rounds of flow plans for the calls that have them."""
        if not self.may_replace_exchanges:
            return schedule
        if schedule not in self._priced:
            rounds = tuple(self._with_plans(schedule))
            is_changed = rounds != schedule.steps  # a weak key must not be its own value
            self._priced[schedule] = replace(schedule, steps=rounds) if is_changed else None
        return self._priced[schedule] or schedule

    def _with_plans(self, schedule: Schedule) -> Iterator[Round]:
        """A fitted call's own rounds take no time, and only move its data and count its bytes."""
        owed: dict[FlowPlan, float] = {}
        call, plans = None, list[FlowPlan]()
        for step in schedule.steps:
            if step.call is not call:
                call, plans = step.call, self.fitted(step.call)
            if call and step.is_native:
                for plan in self.by_nccl(call):
                    yield from self._rounds_of(plan, call.share)
                continue
            yield replace(step, pace=Pace()) if plans else step
            if not (call and call.share):
                continue
            for plan in plans:
                owed[plan] = owed.get(plan, 0.0) + call.share
                if owed[plan] >= _WHOLE:
                    yield from self._rounds_of(plan, round(owed.pop(plan), 9))
        for plan, share in owed.items():
            yield from self._rounds_of(plan, share)

    def _rounds_of(self, plan: FlowPlan, share: float) -> list[Round]:
        if (plan, share) not in self._rounds:
            self._rounds[plan, share] = list(plan.rounds(share))
        return self._rounds[plan, share]
