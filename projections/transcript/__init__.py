"""What took place in a session, for people and for other tools' formats."""
