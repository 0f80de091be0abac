"""The state while repairs run. Each change to it is on disk before anything else happens."""

from collections.abc import Iterable

from msgspec.structs import replace

from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.observe import on_the_clock
from torquewatch.journal.state import Event, State
from torquewatch.journal.store import Journal
from torquewatch.plan import repairs
from torquewatch.plan.repairs import Change
from torquewatch.system.clock import Clock


class Ledger:
    """Only for use under the repair lock, with a state that was loaded under it."""

    def __init__(self, journal: Journal, state: State, clock: Clock) -> None:
        self.state = state
        self.events: list[Event] = []
        self.clock = clock
        self._journal = journal

    def now(self) -> float:
        return self.state.timeline.advanced(self.clock).steady

    def dated(self, snapshot: Snapshot) -> Snapshot:
        """Puts a new read on the timeline."""
        snapshot, self.state = on_the_clock(snapshot, self.state, self.clock)
        return snapshot

    def read_controls(self) -> None:
        self.state = self._journal.with_current_controls(self.state)

    def change(self, *changes: Change, spend: tuple[str, str] | None = None) -> None:
        self.record(*repairs.apply(self.state, changes, self.clock.wall()), spend)

    def record(
        self, state: State, events: Iterable[Event], spend: tuple[str, str] | None = None
    ) -> None:
        events = [replace(event, at=self.clock.wall()) for event in events]
        self._journal.save(state, events, spend)
        if spend:
            spent = state.spent.copy()
            spent[spend] += 1
            state = replace(state, spent=spent)
        self.state = state
        self.events += events
