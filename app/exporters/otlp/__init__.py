"""Sessions as OpenTelemetry spans."""
