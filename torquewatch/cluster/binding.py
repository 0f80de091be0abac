"""Whether a request fits the nodes that its queue, or its own `neednodes`, keeps it to."""

from functools import lru_cache

from torquewatch.cluster.fit import Binding, Capacity, Fit
from torquewatch.cluster.job import Resources
from torquewatch.cluster.request import parse_nodes
from torquewatch.cluster.schedule import Policy
from torquewatch.cluster.server import Queue
from torquewatch.system.text import clip


@lru_cache(maxsize=4096)
def names_in(spec: str | None) -> tuple[str, ...]:
    """The hosts and features in a `nodes` or `neednodes` value."""
    chunks = parse_nodes(spec or "1") or ()
    return tuple(dict.fromkeys(name for chunk in chunks for name in chunk.names))


def bindings(queue: Queue | None, policy: Policy, neednodes: str | None = None) -> list[Binding]:
    """Lists the queue's binding, then the same narrowed by `neednodes`. Most jobs have none."""
    hosts: tuple[str, ...] = ()
    specs: tuple[str, ...] = ()
    if queue and not queue.routing:
        # With acl_host_enable, the list says where jobs may be submitted from.
        if not queue.checks_hosts and policy.placement.heeds_acl_hosts:
            hosts = queue.hosts
        # A scheduler may apply the queue's value to every job, even to one that has its own.
        if names_in(default := queue.limits.default.get("neednodes", "")):
            specs = (default,)
    found = [Binding(hosts, specs, of_the_queue=True)] if hosts or specs else []
    if neednodes and names_in(neednodes) and neednodes not in specs:
        found.append(Binding(hosts, (*specs, neednodes)))
    return found


def fit_within(capacity: Capacity, resources: Resources, bound_by: list[Binding]) -> Fit:
    """Judges a request on only the nodes that its bindings allow.

    Only a queue's feature that no node has gives "never". Beyond that, the scheduler's own config
    may add features and hosts.
    """
    whole = capacity.fit(resources)
    if not bound_by or whole.verdict == "never":
        return whole
    for spec in bound_by[0].specs if bound_by[0].of_the_queue else ():
        if not capacity.has_nodes_for(spec) and not capacity.doubt_about("feature"):
            reason = (
                f"its queue needs nodes with {clip(spec, 60)} (neednodes), and no node has that"
            )
            return Fit("never", "neednodes", reason)
    doubt = None
    for binding in bound_by:
        part = capacity.within(binding)
        fit = part.fit(resources)
        if fit.verdict == "not-now":
            return fit
        if fit.verdict != "yes":
            # Whatever the request means, it needs one of these nodes.
            if (smallest := part.fit(())).verdict == "not-now":
                return smallest
            reason = "neednodes or its queue's acl_hosts limits it to nodes that it may not fit"
            doubt = Fit("unknown", reason=reason)
    return doubt if doubt and whole.verdict == "yes" else whole
