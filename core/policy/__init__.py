"""What happens next, as pure functions of the state: no I/O, no clock and no dice."""
