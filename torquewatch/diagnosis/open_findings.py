"""Which findings are open, and for how long each has really lasted."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from torquewatch.cluster.ids import is_job_id
from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Event, OpenFinding, Span, State

_CLOCK_SKEW = 60
_MOST_SPANS = 8


def track(
    view: ClusterView, findings: Sequence[Finding], unsure_rules: Collection[str]
) -> tuple[dict[str, OpenFinding], list[Event]]:
    """Opens the new findings, and clears those that are known to be over."""
    current, snapshot = {finding.key: finding for finding in findings}, view.read
    tracked, events = {}, []
    for key, known in view.state.findings.items():
        unread = is_job_id(known.subject) and known.subject not in snapshot.jobs
        unsure = known.rule in unsure_rules or (unread and not snapshot.is_gone(known.subject))
        if key in current or unsure:
            tracked[key] = known
        else:
            events.append(
                Event(view.now, "cleared", known.rule, known.subject, "no longer matches")
            )
    for key, finding in current.items():
        seen, ctime = tracked.get(key), finding.job.ctime if finding.job else None
        if seen is None or (seen.ctime != ctime and None not in (seen.ctime, ctime)):
            seen = OpenFinding(finding.rule.name, finding.subject, ctime, view.steady)
            detail = {**_about(finding, view.now), "evidence": finding.evidence}
            events.append(
                Event(view.now, "found", seen.rule, seen.subject, finding.summary, detail)
            )
        elif seen.cause_remains:
            seen = replace(seen, cause_gone_at=view.steady)
        # A timestamp in the future cannot be counted from, but a new one still means a new fault.
        stamp = finding.since or 0
        if stamp > view.now + _CLOCK_SKEW and stamp != seen.future_stamp:
            seen = replace(seen, since=view.steady, future_stamp=stamp)
        tracked[key] = seen
    return tracked, events


def _about(finding: Finding, now: float) -> dict[str, object]:
    """What `history` selects by and `summary` counts by, long after the job has gone."""
    job, cause = finding.job, finding.cause
    return {
        "owner": job.owner if job else "",
        "queue": job.queue if job else "",
        "nodes": finding.nodes,
        "cores": finding.cores,
        "cause": "" if cause is None or is_job_id(cause) else cause,
        "since": min(finding.since or now, now),
        "note": finding.rule.is_a_note,
    }


def blind_until(view: ClusterView, blocked: Mapping[str, str]) -> dict[str, float]:
    """Notes the rules that a failed read blocks. That lasts up to the first poll after it."""
    before, last_poll = view.state.blind_until, view.state.last_poll.at
    blind = [rule for rule, source in blocked.items() if source in view.read.failed]
    ended = [rule for rule, at in before.items() if at == last_poll]
    # An ended outage is dated a moment back, so that the next poll does not take it for lasting.
    return {
        **before,
        **dict.fromkeys(ended, view.steady - 0.001),
        **dict.fromkeys(blind, view.steady),
    }


def blind_spans(view: ClusterView, rules: Iterable[str]) -> dict[str, tuple[Span, ...]]:
    """Notes each rule's outages, from the last poll before one to the first poll after it."""
    spans, last_poll = dict(view.state.blind_spans), view.state.last_poll.at
    for rule in (rule for rule in rules if _seeing_since(view, rule) >= view.steady - 1):
        known = list(spans.get(rule, ()))
        began = known.pop()[0] if known and known[-1][1] >= last_poll else last_poll
        known.append((began, view.steady))
        if len(known) > _MOST_SPANS:
            known[:2] = [(known[0][0], known[1][1])]
        spans[rule] = tuple(known)
    return spans


def _seeing_since(view: ClusterView, rule: str) -> float:
    return max(view.unbroken_since("jobs", "rights"), view.state.blind_until.get(rule, 0))


def after_a_gap(state: State) -> dict[str, OpenFinding]:
    """Starts every count again, since nothing is known to have lasted through a time unwatched."""
    now = state.timeline.steady
    return {key: replace(seen, since=now, waiting_since=0) for key, seen in state.findings.items()}


def after_a_try(state: State, key: str, now: float, called_off_for: str = "") -> State:
    """Counts the repairs in a row that the last look called off. One that ran ends the row."""
    seen = state.findings.get(key)
    if seen is None or not (called_off_for or seen.skips):
        return state
    skips = seen.skips + 1 if called_off_for else 0
    seen = replace(seen, skips=skips, skipped_at=now, skipped_for=called_off_for)
    return replace(state, findings={**state.findings, key: seen})


def stuck_since(view: ClusterView, finding: Finding) -> float | None:
    """In steady time: the cluster's own timestamp, or else the start of the observation."""
    observing = view.state.observing
    stamp = None if observing and finding.rule.file.prefer_observation else finding.since
    if stamp is not None and stamp <= view.now + _CLOCK_SKEW:
        return view.state.steady(stamp)
    seen = view.state.findings.get(finding.key)
    return seen.since if seen and observing else None


def lasted(view: ClusterView, finding: Finding, since: float | None) -> float | None:
    """The time stuck that counts towards a repair: none from before a step of the clock.

    An outage breaks an observation. From the cluster's own timestamp, it only does not count.
    """
    if since is None:
        return None
    seen = view.state.findings.get(finding.key)
    start = max(since, view.unbroken_since(), seen.cause_gone_at if seen else 0)
    spans = view.state.blind_spans.get(finding.rule.name)
    seeing = _seeing_since(view, finding.rule.name)
    stamped = finding.since is not None and since == view.state.steady(finding.since)
    if not (stamped and spans and spans[-1][1] >= seeing):
        return max(0, view.steady - max(start, seeing))
    blind = sum(max(0, ended - max(start, began)) for began, ended in spans)
    return max(0, view.steady - start - blind)
