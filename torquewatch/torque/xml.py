"""qstat -x and pbsnodes -x."""

import re
from collections.abc import Iterable
from html import escape

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.system.errors import ReadError
from torquewatch.system.markup import Element, as_xml_text, parse_documents
from torquewatch.torque.records import attributes_of, make_job, make_node

_ENVIRONMENT = re.compile(r"<(Variable_List|submit_args)>[^<]*</\1>")


def without_environments(text: str) -> str:
    """Removes jobs' environments, and qsub's arguments too, since -v puts values there."""
    return _ENVIRONMENT.sub("", text)


def parse_jobs(text: str) -> dict[str, Job]:
    jobs = {}
    for document in parse_documents(without_environments(text), "qstat -x"):
        for element in document:
            attributes = _attributes(element)
            job = make_job(attributes.get("Job_Id", ""), attributes)
            jobs[job.id] = job
    return jobs


def parse_nodes(text: str) -> dict[str, Node]:
    documents = parse_documents(text, "pbsnodes -x")
    if not documents:
        raise ReadError("pbsnodes -x printed nothing")
    records = (_attributes(element) for document in documents for element in document)
    nodes = (make_node(record.get("name", ""), record) for record in records)
    return {node.name: node for node in nodes}


def _attributes(record: Element) -> dict[str, str]:
    attributes = {}
    for element in record:
        if not len(element):
            attributes[element.tag] = (element.text or "").strip()
            continue
        for member in element:
            attributes[f"{element.tag}.{member.tag}"] = (member.text or "").strip()
    return attributes


def jobs_as_xml(jobs: Iterable[Job]) -> str:
    """The records as qstat -x would print them."""
    records = (f"<Job>{''.join(map(_element, attributes_of(job)))}</Job>" for job in jobs)
    return as_xml_text(f"<Data>{''.join(records)}</Data>\n")


def _element(attribute: tuple[str, str]) -> str:
    """Each member of a group gets a group element of its own, which reads back the same."""
    (group, _, member), text = attribute[0].partition("."), escape(attribute[1], quote=False)
    return (
        f"<{group}><{member}>{text}</{member}></{group}>"
        if member
        else f"<{group}>{text}</{group}>"
    )
