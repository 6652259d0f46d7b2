"""Custom operators as jobs: check the environment, generate a project, build it, evaluate it."""
