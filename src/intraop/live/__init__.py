"""Live tracking over OpenIGTLink.

A `source.Source` receives images and transforms and hands over the newest frame. A
`session.Session` gives it to a task (`wire.WireTask` or `liver.LiverTask`), and a `server.Server`
sends the estimate to every client. `replay.replay` stands in for PlusServer.
"""
