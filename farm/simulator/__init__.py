"""PTO-ISA tests as jobs, and the logs of CANN's cycle-accurate (CA) model."""
