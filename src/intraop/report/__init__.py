"""The report and the videos: what a user looks at to decide whether to trust a result.

`wire`, `liver` and `sweep` each make a `page.Section`, which is plain data; ``page.js`` draws it.
"""
