"""Every job as one plain function, whose keywords are the options of its command.

Inputs are paths or objects in memory. With ``out`` a job writes what its command writes, and it
returns the result either way. Nothing here prints.
"""
