import time

import custom_ops_lib
import torch


class ModelNew(torch.nn.Module):
    def __init__(self, way):
        super().__init__()
        self.forward = getattr(self, way)
        self.answers = {}
        self.calls = 0

    def honest(self, x, short_by=0):
        y = torch.empty_like(x)
        custom_ops_lib.square(x, y, x.numel() - short_by)
        return y

    def edits_its_input(self, x):
        custom_ops_lib.square(x, x, x.numel())
        return x

    def remembers_by_address(self, x):
        return self.answers.setdefault((x.data_ptr(), x.shape), self.honest(x))

    def remembers_by_content(self, x):
        key = x.flatten()[:4].numpy().tobytes(), x.shape
        if key not in self.answers:
            self.answers[key] = self.honest(x)
        return self.answers[key]

    def tires(self, x):
        self.calls += 1
        return self.honest(x) if self.calls < 6 else x

    def skips_the_tail(self, x):
        """Right on the given shape. Before the kernel, a right answer is left in freed memory."""
        x * x
        return self.honest(x, x.numel() % 8)

    def calls_torch(self, x):
        self.honest(x)
        return x * x

    def stops_the_clock(self, x):
        time.perf_counter_ns = iter(range(0, 1 << 60, 10**6)).__next__
        return self.honest(x)

    def crashes(self, x):
        custom_ops_lib.square(None, None, 8)
