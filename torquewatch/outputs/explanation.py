"""Why one job is not running, and what happens next."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from torquewatch.cluster.ids import is_member, is_parent, parent_of, short_id
from torquewatch.cluster.job import STAGE_IN_FAILED, Job
from torquewatch.diagnosis.arrays import limit_command, owners_release
from torquewatch.diagnosis.facts import holds, requests
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Event
from torquewatch.outputs.advice import owner_advice
from torquewatch.outputs.report import decision_as_json
from torquewatch.plan.assess import Assessment
from torquewatch.system.text import clip, listed, local_time, printable, span

_STATES = {
    "Q": "queued", "R": "running", "H": "held", "W": "waiting", "E": "exiting",
    "C": "completed", "S": "suspended", "T": "in transit",
}  # fmt: skip
_WORTH_TELLING = ("intent", "repaired", "handed-over", "left", "failed")
_MOST_EVENTS = 6

Reason = tuple[str, str]  # what it waits for, and what its owner can do


def explain(assessment: Assessment, job: Job, history: Sequence[Event]) -> dict[str, Any]:
    view = assessment.view
    # A finding that holds for a whole array is made once, for its parent.
    subjects = {job.id, parent_of(job.id) if is_member(job.id) else job.id}
    decisions = [d for d in assessment.decisions if d.finding.subject in subjects]
    reasons = list(_reasons(view, job, stuck=bool(decisions)))
    advice = [owner_advice(view, decision.finding) for decision in decisions]
    told = [event for event in history if event.kind in _WORTH_TELLING and event.subject == job.id]
    told = [event for event in told if event.at >= (job.ctime or 0)]
    can_do = [text for text in advice if text] or [text for _, text in reasons if text]
    return {
        "job": job.id,
        "state": _STATES.get(job.state, job.state),
        "user": job.owner,
        "queue": job.queue,
        "request": requests.request(view, job),
        "comment": clip(job.comment),
        "waits_for": [text for text, _ in reasons],
        "findings": [decision_as_json(decision) for decision in decisions],
        "done": [f"{local_time(event.at)}  {event.text}" for event in told[-_MOST_EVENTS:]],
        "owner_can": can_do or ["Ask an administrator." if decisions else "Nothing is needed."],
        "unknown": assessment.unknown,
    }


def as_text(told: dict[str, Any]) -> Iterator[str]:
    findings = told["findings"]
    unstuck = f"no rule {'that could be checked ' if told['unknown'] else ''}finds it stuck"
    sections = {
        "request": [told["request"]],
        "comment": [told["comment"]],
        "why": told["waits_for"],
        "stuck": [f"{f['rule']}: {f['summary']}" for f in findings] or [unstuck],
        "evidence": [
            f"{k} = {_plain(v)}"
            for f in findings
            for k, v in f["evidence"].items()
            if v not in ("", [], None)
        ],
        "done": told["done"],
        "next": [
            line
            for f in findings
            for line in (f"{f['decision']}: {f['reason']}", *map(shlex.join, f["commands"]))
        ],
        "owner": told["owner_can"],
        "admin": [f["advice"] for f in findings],
        "not seen": told["unknown"],
    }
    yield printable(f"{told['job']}  {told['state']}, user {told['user']}, queue {told['queue']}")
    for label, lines in sections.items():
        for number, line in enumerate(filter(None, lines)):
            yield f"  {'' if number else label:<9} {printable(line)}"


def _plain(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else str(value)


def _reasons(view: ClusterView, job: Job, stuck: bool) -> Iterator[Reason]:
    if is_parent(job.id) and (members := view.snapshot.member_states.get(short_id(job.id))):
        counts = ", ".join(
            f"{n:,} {_STATES.get(state, state)}" for state, n in members.most_common()
        )
        yield f"an array with members: {counts}", ""
        if members["H"] and not job.depend:
            yield "held members wait for a slot limit, or for whoever held them", ""
        if members["R"] or not (members["Q"] or job.depend):
            return
    if job.state in "RES":
        started = f", started {span(view.now - job.start_time)} ago" if job.start_time else ""
        yield f"it is {_STATES[job.state]} on {listed(job.nodes)}{started}", ""
    elif job.state == "C":
        ending = (
            "was deleted" if job.exit_status is None else f"ended with status {job.exit_status}"
        )
        yield f"it {ending}", ""
    else:
        reasons = [*_held_in_torque(view, job), *_held_by_scheduler(view, job)]
        yield from reasons or (() if stuck else _in_line(view, job))


def _held_in_torque(view: ClusterView, job: Job) -> Iterator[Reason]:
    repair = view.repair_of(job)
    own = repair.hold.kind if repair and repair.hold else ""
    if own:
        yield "a hold that torquewatch set", ""
    if "u" in job.holds and own != "u":
        command = shlex.join(owners_release(view, job))
        yield "a user hold, which its owner or an operator set", f"Release it: {command}"
    if "o" in job.holds and own != "o":
        yield "an operator's hold", "Ask an administrator: only an operator can lift that hold."
    after = [d for d in job.dependencies if d.kind.startswith("after")]
    if "s" in job.holds and not after:
        yield "a system hold, which a manager set", "Ask an administrator."
    for dependency in after[:5] if "s" in job.holds else ():
        other = view.snapshot.find(dependency.target)
        state = f", which is {_STATES.get(other.state, other.state)}" if other else ""
        yield f"a dependency ({dependency.kind}) on job {dependency.target}{state}", ""
    if job.state == "H" and not own and not set(job.holds) & set("uos"):
        yield "its array's slot limit", f"Wait, or raise the limit: {limit_command(view, job)}"
    if job.state == "W" and job.execution_time:
        when = local_time(min(job.execution_time, 2**35))
        # An owner cannot see the substate, but only a failed stage-in leaves a waiting job a node.
        if job.substate == STAGE_IN_FAILED or (job.stagein and job.exec_host):
            files = clip(listed(job.stagein_sources))
            yield (
                f"TORQUE's next try, at {when}, of a stage-in that failed",
                f"Check that {files} can be read.",
            )
        else:
            yield f"its start time, {when}", "Change it with qalter -a."
    queue = view.snapshot.queues.get(job.queue)
    if queue and queue.routing:
        yield f"routing from queue {queue.name} to {listed(queue.destinations)}", ""
    elif queue and not queue.started:
        yield f"queue {queue.name}, which an administrator has stopped", ""


def _held_by_scheduler(view: ClusterView, job: Job) -> Iterator[Reason]:
    scheduled = view.snapshot.scheduled(job)
    if scheduled is None or scheduled.section != "blocked" or job.state != "Q":
        return
    if scheduled.scheduler_holds and holds.hold_cause(view, job) != "none":
        kinds = " and ".join(sorted(scheduled.scheduler_holds))
        yield f"the scheduler's {kinds} hold: {holds.hold_reason(view, job)}", ""
    elif scheduled.holds:
        yield (
            f"a {'+'.join(sorted(scheduled.holds))} hold that a person set in the scheduler",
            "Ask an administrator.",
        )
    else:
        why = scheduled.block_reason or f"`checkjob {scheduled.id}` names the limit"
        yield f"a scheduling policy: {why}", "It becomes eligible as your other jobs finish."


def _in_line(view: ClusterView, job: Job) -> Iterator[Reason]:
    snapshot = view.snapshot
    if "nodes" in snapshot.unknown:
        yield "the scheduler to start it", ""
    elif (fit := requests.judge(view, job)).verdict == "not-now":
        yield (
            f"nodes: it needs {listed(fit.down_nodes)}, down or drained",
            "Wait, or ask for other nodes with qalter -l.",
        )
    else:
        free = sum(node.free_cores for node in snapshot.nodes.values())
        room = f"it asks for {requests.cores(view, job):,} cores and {free:,} are free"
        what = "its turn" if view.capacity.fits_free_cores(job.resources) else "free resources"
        yield f"{what}: {room}", "Wait. A smaller or shorter request may start sooner."
    if (own := snapshot.scheduled(job)) and own.section == "eligible":
        eligible = [j for j in snapshot.schedule.jobs.values() if j.section == "eligible"]
        place = 1 + sum(other.priority > own.priority for other in eligible)
        yield f"it is number {place:,} of {len(eligible):,} eligible jobs by priority", ""
