"""A target whose workers answer in this process, which spares a test their start-up."""

from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from tests.support.faults import InProcess


class InProcessTarget(Target):
    def start(self, name, config):
        return Worker(InProcess())
