"""An agent's many sessions: whose turn it is, and the work that no caller awaits."""
