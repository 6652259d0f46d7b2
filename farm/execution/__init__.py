"""One case in this process gives one outcome. Nothing here knows of Ray."""
