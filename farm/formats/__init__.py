"""The kinds of input. Each package here registers one Format. Reading needs no torch."""
