"""Child processes that are supervised, and that never outlive their owner."""
