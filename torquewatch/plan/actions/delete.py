"""Deletes a queued job, or an array that has no members."""

from typing import ClassVar

from torquewatch.cluster.ids import is_of_an_array, is_parent
from torquewatch.cluster.job import Job
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import preconditions, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    Step,
    tell,
)
from torquewatch.plan.repairs import Change
from torquewatch.settings.config import Word


class Qdel(Step[Job]):
    name = "delete"
    word: ClassVar[Word] = "delete"

    def command(self, view: ClusterView, job: Job, repair: Repair) -> Command:
        return ["qdel", job.id]

    def worked(self, view: ClusterView, job: Job | None, intent: Intent) -> bool:
        return job is None or job.state == "C"

    def after_failure(self, outcome: Outcome) -> Change:
        """If the command was accepted, the rule's next action follows at once."""
        repair, crashed = outcome.repair, outcome.intent.ended_at is None
        if crashed and is_parent(repair.subject):
            # A server that keeps orphans shows no sign of whether the command has run.
            return repairs.leave(repair, "torquewatch stopped during qdel, which may have run")
        tried = (
            (*repair.without_effect, repair.action) if outcome.accepted else repair.without_effect
        )
        # That an old server keeps an orphan says nothing against the rule.
        counts = not crashed and not (outcome.accepted and is_parent(repair.subject))
        return repairs.fail(repair, outcome.note, outcome.now, counts, without_effect=tried)


class Delete(Action[Job]):
    name = "delete"
    steps = (Qdel(),)
    instead = "hand-over"  # a job that must not be deleted still leaves the scheduler's way

    def objection(self, candidate: Candidate[Job]) -> Objection | None:
        if candidate.record.state not in "QW":
            return tell("only a queued or waiting job is ever deleted")
        return (
            preconditions.against_removal(candidate)
            or preconditions.held_back_on_purpose(candidate)
            or preconditions.may_be_mended(candidate)
        )

    def needs_whole_queue(self, job: Job) -> bool:
        return is_of_an_array(job.id)  # only the jobs that wait for an array record that

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.succeed(repair, "it was deleted", now)


ACTION = Delete()
