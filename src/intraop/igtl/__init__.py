"""OpenIGTLink messages and sockets.

A `source.Source` receives images and transforms and hands over the newest frame, and a
`server.Server` sends messages to every client. `replay.replay` stands in for PlusServer.
"""
