"""What a user looks at to decide whether to trust a result: the report, videos and the live page.

`wire`, `liver` and `sweep` each make a `page.Section` of the report. `wire_view` and `liver_view`
turn one frame into a *shot*, for the report and the live page alike. Both are plain data, which
the scripts in ``web/`` draw.
"""
