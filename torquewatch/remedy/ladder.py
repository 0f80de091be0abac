"""Running one action's steps: write the intent, run the command, look, and record what is seen."""

import shlex
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id, is_member, is_parent
from torquewatch.cluster.job import Job
from torquewatch.cluster.snapshot import Snapshot
from torquewatch.diagnosis.facts.requests import request
from torquewatch.diagnosis.observe import note_release, observe_clock
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Case, Intent, Memory, Phase
from torquewatch.journal.store import Event, Journal
from torquewatch.plan.budget import Allowance
from torquewatch.reading.live import LiveCluster
from torquewatch.remedy import cases, own_holds
from torquewatch.remedy.actions import ACTIONS, CORRECT, LIFT
from torquewatch.remedy.cases import case_event
from torquewatch.remedy.steps import STEPS
from torquewatch.settings.config import Config
from torquewatch.system.clock import Clock
from torquewatch.system.process import Commands

_LOOK_AGAIN_AFTER = (0.3, 1.0, 2.0)
_UNSURE_FOR = 600  # a command that timed out, or whose end nobody saw, may still take effect
_OWN_CHANGE_WITHIN = 3
_MOST_LIFTS = 3
_LIFT_AGAIN_AFTER = 300
_STEPS_WORTH_RESUMING = ("mark", "untie-after")
_DONE = {"requeue": "it was requeued", "delete": "it was deleted", "purge": "it was purged"}


class Ladder:
    def __init__(
        self,
        config: Config,
        cluster: LiveCluster,
        commands: Commands,
        journal: Journal,
        memory: Memory,
        clock: Clock,
    ) -> None:
        self.config = config
        self.cluster = cluster
        self.commands = commands
        self.memory = memory
        self.journal = journal
        self.clock = clock
        self.events: list[Event] = []

    def record(self, events: Iterable[Event], spend: tuple[str, str] | None = None) -> None:
        events = [replace(event, at=self.clock.wall()) for event in events]
        self.journal.save(self.memory, events, spend)
        self.events += events

    def climb(self, view: ClusterView, case: Case) -> None:
        """Runs the case's remaining steps. `view` has the job as it was read a moment ago."""
        while case.todo:
            step, job = STEPS[case.todo[0]], _same_job(view, case)
            if job is None:
                break
            if step.optional and step.needs:
                view = self._look(view.snapshot, case, step.needs) or view
                job = _same_job(view, case) or job
            overruled = case.action == CORRECT or (case.action == LIFT and case.vouched)
            if case.hold and not overruled and (why := own_holds.doubt(view, case.hold, job)):
                self.record(cases.leave(view, case, why))
                return
            command = step.command(view, job, case) if self._may_run(case) else None
            if command is None or not is_job_id(job.id):
                case = replace(case, todo=case.todo[1:])
                continue
            after = self._run(view, case, job, command)
            if after is None:
                return
            view, case = after, self.memory.cases[case.job]
            if case.intent or case.phase != "acting":
                return
        self._finish(view, case)

    def resume(self, snapshot: Snapshot, case: Case, hands_off: bool) -> None:
        """Finds out what became of a command, after a crash or a slow effect, and goes on."""
        needs = STEPS[case.intent.step].needs if case.intent else ()
        view = self._look(snapshot, case, needs)
        if view is None:
            return
        if case.intent:
            self._settle(view, case, at_once=False)
            case = self.memory.cases[case.job]
        if case.phase == "acting" and not case.intent:
            todo = tuple(step for step in case.todo if step in _STEPS_WORTH_RESUMING)
            if not (todo and hands_off):
                self.climb(view, replace(case, todo=todo))

    def _may_run(self, case: Case) -> bool:
        step = STEPS[case.todo[0]]
        if step.word not in self.config.allow:
            return False
        if step.optional and case.action != LIFT:
            return not Allowance(self.config, self.memory.spent).shortage(step.word, case.owner)
        return True

    def _run(
        self, view: ClusterView, case: Case, job: Job, command: list[str]
    ) -> ClusterView | None:
        name, step = case.todo[0], STEPS[case.todo[0]]
        intent = Intent(name, tuple(command), self.now(), job.start_count)
        case = self.memory.cases[case.job] = replace(case, intent=intent, todo=case.todo[1:])
        if name == "release":
            note_release(view, job)
        written = case_event(
            view, "intent", case, shlex.join(command), before=msgspec.to_builtins(job)
        )
        self.record([written], spend=None if case.action == LIFT else (step.word, case.owner))

        result = self.commands.run(*command)
        refused = not result.ok and result.cut in ("", "missing")
        intent = replace(
            intent, ended_at=self.now(), failed=refused, unanswered=not result.ok and not refused
        )
        case = self.memory.cases[case.job] = replace(case, intent=intent)
        said = f"exited 0{result.said and f': {result.said}'}" if result.ok else result.problem
        ran = Event(view.now, "command", case.rule, case.job, said, {"status": result.status})
        self.record([ran])

        after = self._look(view.snapshot, case, step.needs)
        for pause in _LOOK_AGAIN_AFTER if result.ok else ():
            if after is None or step.worked(after, _same_job(after, case), intent):
                break
            self.clock.sleep(pause)
            after = self._look(view.snapshot, case, step.needs)
        if after:
            self._settle(after, case, at_once=result.ok)
        return after

    def _settle(self, view: ClusterView, case: Case, at_once: bool) -> None:
        """Judges the case's intent by the job's state, or leaves it open for a later look."""
        assert case.intent
        intent, job = case.intent, _same_job(view, case)
        step = STEPS[intent.step]
        worked = step.worked(view, job, intent)
        sure = intent.ended_at is not None and not intent.unanswered
        patience = (0 if intent.failed else step.patience) if sure else _UNSURE_FOR
        # A server that hung may still have the command in its queue when it answers again.
        waited = self.now() - max(intent.at, view.horizon(("jobs", *step.needs)))
        if not worked and job and waited < patience:
            return
        outcome = "worked" if worked else "failed"
        text = f"{shlex.join(intent.argv[:3])} {'took effect' if worked else 'had no effect'}"
        after = msgspec.to_builtins(job)
        events = [
            case_event(view, "result", case, text, outcome=outcome, step=intent.step, after=after)
        ]
        case = self.memory.cases[case.job] = replace(case, intent=None)
        if worked and job:
            events += self._note_effect(view, case, job, intent, at_once)
        elif job is None and not worked:
            self.memory.cases[case.job] = replace(case, phase="idle", todo=(), hold=None)
        elif not worked and not step.optional:
            events += self._note_failure(view, case, intent, accepted=sure and not intent.failed)
        self.record(events)

    def _note_effect(
        self, view: ClusterView, case: Case, job: Job, intent: Intent, at_once: bool
    ) -> Iterable[Event]:
        if intent.step == "lift":
            self.memory.cases[case.job] = replace(case, hold=None)
            return ()
        if intent.step in ("comment", "correct"):
            self.memory.cases[case.job] = _with_comment(view, case, job)
            return ()
        earlier, account = case.hold, self.cluster.identity.partition("@")[0]
        if earlier:
            hold = own_holds.after_qalter(earlier, job)
        elif STEPS[intent.step].word == "hold":
            hold = own_holds.after_qhold(view, job, intent, account)
            case = replace(case, timer=hold.timer)
        else:
            return ()
        case = self.memory.cases[case.job] = replace(case, hold=hold)
        if case.vouched and case.action == LIFT:
            return ()
        # Seen late, a change is ours only if the job last changed while our command ran.
        changed = self.memory.steady(job.mtime or 0)
        ours = at_once or (
            not intent.failed
            and intent.at - 1 <= changed <= (intent.ended_at or intent.at) + _OWN_CHANGE_WITHIN
        )
        # Where the log shows our commands, the next step asks it about other holds.
        if ours and (job.holds == hold.kind or (earlier and hold.logged_at)):
            return ()
        return cases.leave(view, case, "torquewatch cannot tell whether the hold on it is its own")

    def _note_failure(
        self, view: ClusterView, case: Case, intent: Intent, accepted: bool
    ) -> Iterable[Event]:
        note = f"{intent.argv[0]} had no effect"
        if intent.step in ("comment", "correct"):
            self.memory.cases[case.job] = case = replace(
                case,
                todo=(),
                phase=_phase_after_comment(case),
                failed_comments=case.failed_comments + 1,
                comment_failed_at=self.now(),
            )
            return cases.count_failure(view, case) if intent.step == "comment" else ()
        case = replace(case, todo=(), note=note, phase="held" if case.hold else "idle")
        if STEPS[intent.step].word == "hold":
            case = replace(case, holds_in_doubt=case.holds_in_doubt + intent.argv[2])
        if intent.step == "lift":
            case = replace(
                case, failed_lifts=case.failed_lifts + 1, lift_at=self.now() + _LIFT_AGAIN_AFTER
            )
            self.memory.cases[case.job] = case
            if case.failed_lifts >= _MOST_LIFTS or case.vouched:
                return cases.leave(view, case, "torquewatch could not lift its own hold")
            return ()
        if intent.ended_at is None and is_parent(case.job):
            # A server that keeps orphans shows no sign of whether the command has run.
            return cases.leave(view, case, f"torquewatch was stopped at its {intent.argv[0]}")
        # A hold without its comment is undone at once.
        case = replace(case, lift_at=self.now())
        if accepted and ACTIONS[case.action].escalates:
            case = replace(case, without_effect=(*case.without_effect, case.action))
        self.memory.cases[case.job] = case
        # That an old server keeps an orphan says nothing against the rule, nor does a crash.
        if (accepted and is_parent(case.job)) or intent.ended_at is None:
            return ()
        return cases.count_failure(view, case)

    def _finish(self, view: ClusterView, case: Case) -> None:
        memory, events = self.memory, []
        case = replace(case, todo=())
        if case.action == CORRECT:
            memory.cases[case.job] = replace(case, phase=_phase_after_comment(case))
        elif case.hold:
            marked = case.hold.comment == case.comment
            handed_over = case.action == "hand-over" and marked
            memory.cases[case.job] = replace(
                case,
                phase="handed-over" if handed_over else "held",
                lift_at=case.lift_at if marked else self.now(),
            )
            cases.forget_failures(memory, case.rule)
            if handed_over:
                events.append(case_event(view, "handed-over", case, case.comment))
        elif case.action == "requeue" and is_member(case.job):
            # A slot limit that nothing showed could still keep it from starting.
            memory.cases[case.job] = replace(case, phase="following")
        elif case.action in _DONE:
            events += cases.succeed(view, case, _DONE[case.action])
        else:
            follow = case.action in (LIFT, "release")
            memory.cases[case.job] = replace(case, phase="following" if follow else "idle")
        self.record(events)

    def _look(self, base: Snapshot, case: Case, needs: tuple[str, ...]) -> ClusterView | None:
        snapshot = observe_clock(self.cluster.look(base, case.job, needs), self.memory, self.clock)
        readable = snapshot.unknown.keys().isdisjoint({"jobs", "rights", *needs})
        return ClusterView(snapshot, self.memory) if readable else None

    def now(self) -> float:
        return self.memory.timeline.advanced(self.clock).steady


def _same_job(view: ClusterView, case: Case) -> Job | None:
    job = view.snapshot.jobs.get(case.job)
    return job if job and job.ctime == case.ctime else None


def _with_comment(view: ClusterView, case: Case, job: Job) -> Case:
    """Notes which rule's comment now stands, so that it is written once."""
    commented = (*dict.fromkeys((*case.commented, case.rule)),) if case.action == "comment" else ()
    return replace(
        case, commented=commented, commented_request=request(view, job), failed_comments=0
    )


def _phase_after_comment(case: Case) -> Phase:
    return "left" if case.action == CORRECT and case.was_left else "idle"
