"""How the toy format's cases go through the trial."""

from functools import cached_property

import torch

from farm.execution import guards
from farm.execution.workload import Call, Criteria, Goldens, Workload
from farm.precision.rule import Rule
from farm.providers.base import KernelRequest


class ToyWorkload(Workload):
    @cached_property
    def inputs(self):
        return [torch.arange(self.case.length, dtype=torch.float32)]

    def call(self, provider):
        request = KernelRequest(self.case.op, {}, lambda x: [x + x])
        return ToyCall(self, self.context.provider(provider).kernel(request))

    def goldens(self):
        return Goldens([self.inputs[0].double() * 2], "toy")

    def criteria(self, outputs, goldens):
        return Criteria(goldens.tensors, [Rule()], [torch.float32])


class ToyCall(Call):
    def __init__(self, workload, kernel):
        self.device, self.original, self.kernel = (
            workload.context.device,
            workload.inputs[0],
            kernel,
        )

    def stage(self):
        self.placed = self.device.put(self.original)

    def execute(self):
        return self.kernel(self.placed)

    def stray_write(self):
        return guards.changed_input(self.device, [(0, self.original, self.placed)])
