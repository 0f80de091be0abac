"""What the owners of jobs are to hear: when a trouble starts, and how it ended."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.outbox import JobUnderRepair, Notice, Outbox
from torquewatch.journal.state import Event
from torquewatch.outputs.advice import owner_advice
from torquewatch.plan.decision import Decision
from torquewatch.system.text import printable
from torquewatch.watchdog import Poll

_REMOVED = re.compile(r"\b(?:deleted|purged)\b")


def with_notices(
    outbox: Outbox, poll: Poll, due: Iterable[Decision], events: Iterable[Event]
) -> Outbox:
    """Adds what this poll and these events have to tell, and forgets the jobs that have gone."""
    writer = _Writer(outbox, poll)
    writer.note_troubles(due)
    for event in events:
        writer.note(event)
    is_gone, repairs = poll.assessment.snapshot.is_gone, poll.state.repairs
    # `torquewatch repair` may have begun a repair since the poll loaded its state.
    in_repair = repairs.keys() | (writer.jobs.keys() - outbox.jobs.keys())
    return replace(
        outbox,
        notices={k: n for k, n in writer.notices.items() if not (n.sent and is_gone(n.job))},
        warned_by_mail={job: at for job, at in outbox.warned_by_mail.items() if job in repairs},
        jobs={job_id: job for job_id, job in writer.jobs.items() if job_id in in_repair},
    )


class _Writer:
    def __init__(self, outbox: Outbox, poll: Poll) -> None:
        self.notices, self.jobs = dict(outbox.notices), dict(outbox.jobs)
        self._poll = poll
        self._view = ClusterView(poll.assessment.snapshot, poll.state, guarded=False)
        self._findings = {d.finding.key: d.finding for d in poll.assessment.decisions}
        self._troubles = {(n.rule, n.job): key for key, n in self.notices.items() if n.rule}

    def note_troubles(self, due: Iterable[Decision]) -> None:
        """An owner hears once of each finding whose rule has advice for owners."""
        for finding in (decision.finding for decision in due):
            job, rule = finding.job, finding.rule.name
            if not (job and finding.owner_advice) or f"{finding.key} {job.ctime}" in self.notices:
                continue
            advice = printable(owner_advice(self._view, finding))
            text = f"Trouble: {printable(finding.summary)}\nWhat you can do: {advice}"
            key = self._troubles[rule, job.id] = f"{finding.key} {job.ctime}"
            self.notices[key] = Notice(job.id, job.owner, text, name=job.name, rule=rule)

    def note(self, event: Event) -> None:
        for entry in event.detail.get("owners", ()):
            job = self._view.read.jobs.get(entry["job"])
            name = job.name if job and job.owner == entry["owner"] else ""
            notice = Notice(
                entry["job"],
                entry["owner"],
                printable(entry["text"]),
                name=name,
                warns=event.kind == "warned",
            )
            self.notices.setdefault(f"said {notice.job} {notice.owner} {notice.text}", notice)
        known = self.jobs.get(event.subject, JobUnderRepair())
        if event.kind == "decided":
            self.jobs[event.subject] = replace(known, cause=event.text.partition(": ")[2])
        elif event.kind == "intent" and (before := event.detail.get("before", {})).get("owner"):
            self.jobs[event.subject] = replace(
                known, owner=before["owner"], name=before.get("name", "")
            )
        else:
            self._note_ending(event, known)

    def _note_ending(self, event: Event, known: JobUnderRepair) -> None:
        key = self._troubles.get((event.rule, event.subject), "")
        trouble = self.notices.get(key)
        text = self._done(event) or (trouble and not trouble.ended and self._over(event))
        if not text:
            return
        job = known if known.owner else trouble or self._view.read.jobs.get(event.subject)
        if job is None:
            return
        if known.cause and (trouble is None or trouble.sent):
            text = f"Trouble: {printable(known.cause)}\n{text}"
        if trouble:
            self.notices[key] = replace(trouble, ended=True)
        notice = Notice(event.subject, job.owner, text, name=job.name)
        self.notices.setdefault(f"{event.kind} {event.subject} {event.at}", notice)

    def _done(self, event: Event) -> str:
        """What an owner must hear under any rule: the job starts again, is gone, or is theirs."""
        # A member, or a job that is held to clean up, counts as repaired only when it runs again.
        if (event.detail.get("step"), event.detail.get("outcome")) == ("requeue", "worked"):
            return "What was done: it was requeued, and will start again from the beginning."
        if event.kind == "repaired" and _REMOVED.search(event.text):
            done = printable(event.text).rstrip(".")
            return f"What was done: {done}. If you still need the job, submit it again."
        if event.kind == "handed-over":
            finding = self._findings.get(f"{event.rule} {event.subject}")
            advice = (finding and owner_advice(self._view, finding)) or event.text
            return (
                "What was done: torquewatch has stopped trying, and has put the job under a hold "
                f"that you can lift.\nWhat you can do: {printable(advice)}"
            )
        return ""

    def _over(self, event: Event) -> str:
        """The end of a trouble that the owner has heard of. A job that has left needs no word."""
        if event.kind == "repaired":
            return f"The trouble is over: {printable(event.text)}."
        if event.kind != "cleared" or f"{event.rule} {event.subject}" in self._findings:
            return ""
        job = self._view.read.jobs.get(event.subject)
        repair = self._poll.state.repairs.get(event.subject)
        if job is None or job.state in "CE" or (repair and repair.phase != "idle"):
            return ""
        return "torquewatch no longer finds the trouble that it told you of."
