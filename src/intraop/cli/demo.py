"""``intraop demo``."""

from intraop.cli.options import DemoJob


def demo(job: DemoJob) -> None:
    """Run both trackers on simulated cases, with a report.

    The cases are saved in DIR/inputs, for trying the other commands.
    """
    from intraop.cli import demo_jobs, panel, printing, terminal

    printing.print_result(demo_jobs.demo(job, terminal.Terminal(), panel.attend), job.out)
