"""Running an action's steps: write the intent, run the command, look, and record what is seen."""

import re
import shlex
from typing import Any

import msgspec
from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Event, Intent, Repair
from torquewatch.plan import own_holds, repairs
from torquewatch.plan.action import Outcome, Step
from torquewatch.plan.actions import ACTIONS, step_named
from torquewatch.plan.budget import Allowance
from torquewatch.plan.planner import preview
from torquewatch.plan.repairs import Change
from torquewatch.reading.live import LiveCluster
from torquewatch.repair.ledger import Ledger
from torquewatch.settings.config import Config
from torquewatch.system.process import Commands

_LOOK_AGAIN_AFTER = (0.3, 1.0, 2.0)
_UNSURE_FOR = 600  # a command that timed out, or whose end nobody saw, may still take effect
_NODE_NAME = re.compile(r"(?!all$)[A-Za-z0-9][A-Za-z0-9_.-]*", re.IGNORECASE)


class StepRunner:
    def __init__(
        self, config: Config, cluster: LiveCluster, commands: Commands, ledger: Ledger
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._commands = commands
        self._ledger = ledger

    def run(self, snapshot: Snapshot, repair: Repair) -> None:
        """Runs the repair's remaining steps. `snapshot` has its subject as read a moment ago."""
        ledger, action = self._ledger, ACTIONS[repair.action]
        while repair.todo:
            step = step_named(repair.action, repair.todo[0])
            if step.optional and step.reads:
                if (fresh := self._look(snapshot, repair, step)) is None:
                    repair = repairs.next_step(repair)
                    continue
                snapshot = fresh
            view = ClusterView(snapshot, ledger.state)
            if (record := view.record_of(repair)) is None:
                break
            hold = None if action.disregards_changes(repair) else repair.hold
            if hold and isinstance(record, Job) and (why := own_holds.doubt(view, hold, record)):
                ledger.change(repairs.leave(repair, why))
                return
            command = step.command(view, record, repair) if self._may_run(step, repair) else None
            if command is None or not _names_one_subject(repair):
                repair = repairs.next_step(repair)
                continue
            if (after := self._run_step(view, step, record, repair, command)) is None:
                return
            snapshot, repair = after, ledger.state.repairs[repair.subject]
            if repair.intent or repair.phase != "acting":
                return
        ledger.change(action.finish(repair, ledger.now()))

    def settle(self, snapshot: Snapshot, repair: Repair) -> None:
        """Finds out what became of a command, after a crash or a slow effect. It runs none.

        Steps that are still worth running become a decision of their own.
        """
        ledger = self._ledger
        step = step_named(repair.action, repair.intent.step) if repair.intent else None
        if (fresh := self._look(snapshot, repair, step)) is None:
            return
        if step:
            self._judge(fresh, step, repair, at_once=False)
            repair = ledger.state.repairs[repair.subject]
        if repair.phase != "acting" or repair.intent:
            return
        steps = (step_named(repair.action, name) for name in repair.todo)
        todo = [s.name for s in steps if s.survives_crash and s.word in self._config.allow]
        repair, view = repairs.with_steps(repair, todo), ClusterView(fresh, ledger.state)
        record = view.record_of(repair)
        if record and preview(view, self._config, record, repair):
            ledger.change(Change(repair))
        else:
            ledger.change(ACTIONS[repair.action].finish(repair, ledger.now()))

    def _may_run(self, step: Step[Any], repair: Repair) -> bool:
        if step.word not in self._config.allow:
            return False
        if step.optional and ACTIONS[repair.action].uses_budget:
            allowance = Allowance(self._config, self._ledger.state.spent)
            return not allowance.shortage(step.word, repair.owner)
        return True

    def _run_step(
        self, view: ClusterView, step: Step[Any], record: Any, repair: Repair, command: list[str]
    ) -> Snapshot | None:
        """Returns the look that followed the command, or None if that failed."""
        ledger, start_count = self._ledger, record.start_count if isinstance(record, Job) else 0
        intent = Intent(step.name, tuple(command), ledger.now(), start_count)
        repair = repairs.next_step(repair, intent)
        ledger.state = replace(ledger.state, observations=step.before(view, record))
        ledger.change(
            Change(repair, "intent", shlex.join(command), {"before": msgspec.to_builtins(record)}),
            spend=(step.word, repair.owner) if ACTIONS[repair.action].uses_budget else None,
        )

        result = self._commands.run(*command)
        refused = not result.ok and result.cut in ("", "missing")
        unanswered = not result.ok and not refused
        intent = replace(intent, ended_at=ledger.now(), failed=refused, unanswered=unanswered)
        repair = repairs.with_intent(repair, intent)
        said = f"exited 0{result.said and f': {result.said}'}" if result.ok else result.problem
        state, _ = repairs.apply(ledger.state, [Change(repair)], view.now)
        ran = Event(
            view.now, "command", repair.rule, repair.subject, said, {"status": result.status}
        )
        ledger.record(state, [ran])

        after = self._look(view.read, repair, step)
        for pause in _LOOK_AGAIN_AFTER if result.ok else ():
            seen = ClusterView(after, ledger.state) if after else None
            if seen is None or step.worked(seen, seen.record_of(repair), intent):
                break
            ledger.clock.sleep(pause)
            after = self._look(view.read, repair, step)
        if after:
            self._judge(after, step, repair, at_once=result.ok)
        return after

    def _judge(self, snapshot: Snapshot, step: Step[Any], repair: Repair, at_once: bool) -> None:
        """Judges the repair's intent by the subject's state, or leaves it open for a later look."""
        assert repair.intent
        ledger, intent = self._ledger, repair.intent
        view = ClusterView(snapshot, ledger.state)
        record = view.record_of(repair)
        worked = step.worked(view, record, intent)
        sure = intent.ended_at is not None and not intent.unanswered
        patience = (0 if intent.failed else step.patience) if sure else _UNSURE_FOR
        # A server that hung may still have the command in its queue when it answers again.
        waited = ledger.now() - max(intent.at, view.unbroken_since("jobs", *step.reads))
        if not worked and record and waited < patience:
            return
        repair = repairs.with_intent(repair, None)
        text = f"{shlex.join(intent.argv[:3])} {'took effect' if worked else 'had no effect'}"
        detail = {
            "outcome": "worked" if worked else "failed",
            "step": step.name,
            "after": msgspec.to_builtins(record),
        }
        account = self._cluster.identity.partition("@")[0]
        outcome = Outcome(view, repair, intent, ledger.now(), account, at_once)
        if record is None:
            then = Change(repair) if worked else repairs.rest(repair, hold=None)
        else:
            then = step.after_success(outcome, record) if worked else step.after_failure(outcome)
        ledger.change(Change(repair, "result", text, detail), then)

    def _look(self, base: Snapshot, repair: Repair, step: Step[Any] | None) -> Snapshot | None:
        """Reads the subject and what the step's effect shows in. None if that failed."""
        reads = {*(step.reads if step else ()), *(["nodes"] if repair.on_node else [])}
        job_id = None if repair.on_node else repair.subject
        snapshot = self._ledger.dated(self._cluster.look(base, job_id, sorted(reads)))
        return snapshot if snapshot.unknown.keys().isdisjoint({"jobs", "rights", *reads}) else None


def _names_one_subject(repair: Repair) -> bool:
    """Never `all`, and nothing that a command could take for an option."""
    return (
        bool(_NODE_NAME.fullmatch(repair.subject)) if repair.on_node else is_job_id(repair.subject)
    )
