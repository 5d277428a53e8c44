"""Live tracking over OpenIGTLink.

A `session.Session` gives each frame of a source to a task (`wire_task.WireTask` or
`liver_task.LiverTask`) and serves the estimate. A `stream.Stream` holds the sockets and saves.
"""
