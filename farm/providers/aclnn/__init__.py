"""The `aclnn` provider: any operator of CANN or of a custom package, called through ctypes."""

import hashlib

from farm.devices.base import Device
from farm.devices.npu import Npu
from farm.errors import FarmError, Unsupported
from farm.providers.aclnn.binding import bind
from farm.providers.aclnn.headers import Prototype
from farm.providers.aclnn.kernel import AclnnKernel
from farm.providers.aclnn.libraries import AclnnOperator, Installation, digest
from farm.providers.aclnn.runtime import AclRuntime
from farm.providers.base import PROVIDERS, Kernel, KernelRequest, Provider


class Aclnn(Provider):
    def __init__(self, device: Device) -> None:
        if not isinstance(device, Npu):
            raise FarmError(f"provider aclnn needs --device npu, not {device.kind}")
        super().__init__(device)
        self._npu = device
        self._installation = Installation()
        self._runtime = AclRuntime(self._installation)
        self._operators: dict[str, AclnnOperator] = {}

    def implements(self, op: str) -> bool:
        return op.startswith("aclnn")

    def prototype(self, api: str) -> Prototype:
        """Raises Unsupported if this installation lacks the operator or its header."""
        if api not in self._operators:
            self._operators[api] = self._installation.find(api)
        return self._operators[api].prototype

    def kernel(self, request: KernelRequest) -> Kernel:
        if request.described is None or request.buffers is None or not self.implements(request.op):
            raise Unsupported(f"provider aclnn has no {request.op}")
        bound = bind(self.prototype(request.op), request.described)
        return AclnnKernel(
            self._npu, self._runtime, self._operators[request.op], bound, request.buffers
        )

    def origin(self, op: str) -> dict[str, str]:
        operator = self._operators.get(op)
        return (
            {"library": str(operator.library), "library_sha256": digest(operator.library)}
            if operator
            else {}
        )

    def versions(self) -> dict[str, str]:
        digests = "".join(map(digest, self._installation.files()))
        return {"aclnn": hashlib.sha256(digests.encode()).hexdigest()[:12]}


PROVIDERS.add("aclnn", Aclnn)
