"""Where an agent's settings come from: flags, turnlog.toml, and the run that goes on."""
