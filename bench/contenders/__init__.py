"""One module for each way to run an agent.

`runner(job)` is an async context manager that gives `run(prompt, session, on_text) -> answer`.
A contender that stores its sessions also has `read(db, session) -> messages`, and imports inside
each function, so that reading pays only for what it needs. A peer lists its packages at the top.
"""
