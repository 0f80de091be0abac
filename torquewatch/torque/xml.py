"""qstat -x and pbsnodes -x."""

import re
from collections.abc import Iterable

from lxml import etree

from torquewatch.cluster.job import Job
from torquewatch.cluster.node import Node
from torquewatch.system.errors import ReadError
from torquewatch.system.markup import Element, as_xml_text, parse_documents
from torquewatch.torque.records import make_job, make_node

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


def jobs_as_xml(parents: Iterable[Job]) -> str:
    """What rules use of an array's parent, as qstat -x would print it."""
    document = etree.Element("Data")
    for job in parents:
        record = etree.SubElement(document, "Job")
        plain = {
            "Job_Id": job.id, "Job_Owner": job.owner, "job_state": job.state, "queue": job.queue,
            "ctime": job.ctime, "mtime": job.mtime, "depend": job.depend, "comment": job.comment,
            "Hold_Types": job.holds, "substate": job.substate,
            "job_array_request": job.array_request,
        }  # fmt: skip
        for name, value in plain.items():
            if value:
                etree.SubElement(record, name).text = as_xml_text(str(value))
        resources = etree.SubElement(record, "Resource_List")
        for name, value in job.resources:
            etree.SubElement(resources, name).text = value
    return etree.tostring(document, encoding="unicode") + "\n"
