"""What runs an ATB row's operator: the thing under test."""
