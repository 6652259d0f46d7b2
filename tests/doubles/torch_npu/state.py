"""The double's settings, and the state of its cards in this process."""

import os


def setting(name, default=""):
    return os.environ.get(f"DOUBLE_NPU_{name}", default)


def is_950():
    """From this chip on, there are only aclnn operators (NpuVariables.cpp, IsAclnnOnly)."""
    return setting("CHIP").startswith("Ascend950")


def visible_ids():
    count = int(setting("COUNT", "2"))
    value = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if value is None:
        return list(range(count))
    ids = [int(word) for word in value.split(",") if word]
    return [i for i in ids if i < count] if ids == sorted(set(ids)) else []


class Process:
    ids = visible_ids()
    """Read once, at import, which is the earliest that CANN might."""
    index = None
    fault = None
    internal_formats = False
    allocated = 0
    peak = 0
    acl = None
    """The double of ACL's C library, once its stream has been asked for."""

    @classmethod
    def is_sick(cls, how):
        return (
            str(cls.ids[cls.index]) in setting("SICK").split(",")
            and setting("SICKNESS", "error") == how
        )

    @classmethod
    def check(cls):
        """A fault surfaces at the next wait for the device, and at every one after it."""
        assert cls.index is not None, "the device is used before set_device"
        if cls.acl:
            cls.acl.double_wait()
        if cls.fault:
            raise RuntimeError(f"NPU function error: {cls.fault}")


def raise_fault():
    """For a test's plugin: what a kernel does when it reads outside its buffers."""
    Process.fault = "aclrtSynchronizeDevice, error code is 507035\nEZ9999: vector core exception"
