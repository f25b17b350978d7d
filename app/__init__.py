"""Run LLM agents as an event-sourced state machine."""
