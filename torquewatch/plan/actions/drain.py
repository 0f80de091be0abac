"""Takes a node offline on which jobs fail at once. Only a person puts it back."""

from torquewatch.cluster.ids import short_id
from torquewatch.cluster.job import SIGNATURE
from torquewatch.cluster.node import Node
from torquewatch.diagnosis.facts.nodes import failed_jobs
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import Intent, Repair
from torquewatch.plan import black_holes, comments, repairs
from torquewatch.plan.action import (
    Action,
    Candidate,
    Command,
    Objection,
    Outcome,
    Step,
    skip,
    tell,
)
from torquewatch.plan.repairs import Change
from torquewatch.system.text import counted, listed, span

_LONGEST_NOTE = 250  # older servers refuse more than 256 characters
_PUT_BACK_FOR = 86400


class _SetOffline(Step[Node]):
    name = "drain"
    word = "drain"

    def command(self, view: ClusterView, node: Node, repair: Repair) -> Command:
        return ["pbsnodes", "-o", "-N", repair.comment, node.name]

    def worked(self, view: ClusterView, node: Node | None, intent: Intent) -> bool:
        return node is not None and node.drained

    def after_success(self, outcome: Outcome, node: Node) -> Change:
        text = (
            f"It failed at once on {node.name}, as other users' jobs did. That node has been taken "
            "out of service. Submit the job again, unless it is queued or running"
        )
        eaten = {s.job: s.owner for s in outcome.view.failed_starts.get(node.name, ()) if s.job}
        owners = [{"job": job, "owner": owner, "text": text} for job, owner in eaten.items()]
        said = f"jobs that failed on it: {listed([*eaten], 50)}"
        return Change(outcome.repair, "drained", said, {"owners": owners})


class Drain(Action[Node]):
    name = "drain"
    subject = "node"
    steps = (_SetOffline(),)

    def objection(self, candidate: Candidate[Node]) -> Objection | None:
        node, view, repair = candidate.record, candidate.view, candidate.repair
        if not node.usable:
            return skip("it takes no jobs now")
        if repair.acted_at and not repair.note and view.steady - repair.acted_at < _PUT_BACK_FOR:
            ago = span(view.steady - repair.acted_at)
            return tell(f"torquewatch drained it {ago} ago, and someone has put it back")
        if node.note and not node.note.startswith(SIGNATURE):
            return tell("it has a note, which draining it would replace")
        if count := black_holes.failing_together(view, node):
            return tell(f"{count} nodes are failing together, so look for what they share first")
        if queues := black_holes.queues_left_empty(view, node):
            return tell(f"it may be the last usable node of the queue {listed(queues)}")
        if (doubt := black_holes.doubt(view, node)) and not candidate.vouched:
            return tell(doubt, f"Are you sure that {node.name} is at fault, and not these jobs?")
        return None

    def begin(self, candidate: Candidate[Node]) -> Repair:
        jobs = [*map(short_id, failed_jobs(candidate.view, candidate.record))]
        cause = f"{counted(len(jobs), 'job')} failed at once: {listed(jobs, 10)}"
        note = comments.comment_text(candidate.finding.rule.name, cause)[:_LONGEST_NOTE]
        return self.attempt(candidate, self.steps, comment=note)

    def finish(self, repair: Repair, now: float) -> Change:
        return repairs.succeed(repair, "it was drained", now)


ACTION = Drain()
