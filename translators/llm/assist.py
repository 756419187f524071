"""Asks a language model for what the rules refuse."""

from portkit.translators.frontend.limits import room_to_recurse
from portkit.translators.llm.client import Client
from portkit.translators.llm.job import Job
from portkit.translators.llm.kernels import lift_refused
from portkit.translators.llm.rewriting import rewrite_refused
from portkit.translators.result import Port


def assisted(job: Job, port: Port) -> Port:
    """`port`, which the rules made, with the answers that proved themselves, and a report on each question."""
    client = Client(job.options.endpoint)
    if not port.count("error"):
        return port
    with room_to_recurse():
        return (lift_refused if job.target.lifts else rewrite_refused)(job, client, port)
