"""What must be true before a job is taken off a node that may only be cut off."""

from torquewatch.diagnosis.facts.jobs import silent_nodes
from torquewatch.diagnosis.scene import Scene
from torquewatch.remedy.situation import Objection, Situation, tell, wait
from torquewatch.text import listed, span

TOGETHER_WITHIN = 900
MANY_NODES = 3
MANY_NODES_SHARE = 0.2
ASK_AGAIN_AFTER = 300
REPORTED_WITHIN = 120  # pbs_mom reports every 45 s by default


def lost_together(scene: Scene, node: str) -> int:
    """How many nodes fell silent with this one, if that is many; otherwise 0.

    It is counted around the node's own silence, so it lasts as long as the outage does.
    """
    moments = scene.silences
    own = moments[node]
    together = [name for name, at in moments.items() if abs(at - own) <= TOGETHER_WITHIN]
    count = sum(f"off {name}" not in scene.memory.marks for name in together)
    in_service = len(scene.snapshot.nodes) - sum(
        at < own - TOGETHER_WITHIN for at in moments.values()
    )
    return count if count >= MANY_NODES and count > MANY_NODES_SHARE * in_service else 0


def lacks_proof(situation: Situation) -> Objection | None:
    """None: nothing stands in the way but `confirm_off`, which runs at the last moment."""
    scene, config = situation.scene, situation.config
    silent = silent_nodes(scene, situation.job)
    if not silent:
        return tell("its nodes still report, so nothing can prove that it has stopped running")
    names = listed(silent)
    for name in silent:
        rectime = scene.snapshot.nodes[name].rectime
        if rectime is not None and 0 <= scene.now - rectime < scene.snapshot.server.node_check_rate:
            return wait(f"{name} reported {span(scene.now - rectime)} ago")
    # A node is not called down until long after it was cut off, so the others must show life.
    for name in (name for name in situation.job.nodes if name not in silent):
        node = scene.snapshot.nodes.get(name)
        if node is None or abs(scene.now - (node.rectime or 0)) > REPORTED_WITHIN:
            return wait(f"its node {name} is neither silent nor has reported lately")
    if situation.vouched:
        return None
    question = f"Have you made sure that {names} is powered off?"
    if count := max(lost_together(scene, name) for name in silent):
        return tell(
            f"{count} nodes fell silent together, so the network is the likelier fault", question
        )
    if config.confirm_off:
        return _against_confirming(scene, silent, question)
    if config.trust_down_after is None:
        return tell(
            f"{names} may only be cut off, and neither confirm_off nor trust_down_after is set",
            question,
        )
    latest = max(scene.memory.steady(scene.silences[name]) for name in silent)
    left = config.trust_down_after - (scene.steady - max(latest, scene.horizon(("jobs", "nodes"))))
    if left > 0:
        return Objection(
            "wait", f"{names} counts as off in {span(left)} (trust_down_after)", question
        )
    return None


def _against_confirming(scene: Scene, silent: tuple[str, ...], question: str) -> Objection | None:
    for name in silent:
        if scene.snapshot.nodes[name].drained:
            return tell(
                f"{name} was drained, and confirm_off might switch it off under someone's hands",
                question,
            )
        if scene.steady - scene.memory.marks.get(f"not-off {name}", 0) < ASK_AGAIN_AFTER:
            return tell(
                f"confirm_off could not confirm that {name} is off; it may only be cut off",
                question,
            )
    return None
