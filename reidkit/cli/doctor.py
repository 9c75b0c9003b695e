"""`reidkit doctor`."""

import sys

import click


@click.command("doctor")
def command() -> None:
    """Say what works here, and how to fix what does not.

    The exit status is 1 only if a part that matching on a CPU needs is broken.
    """
    from reidkit.api.doctor import doctor
    from reidkit.cli.tables import print_table

    findings = doctor()
    rows = [
        [finding.part, finding.state, "; ".join(filter(None, [finding.detail, finding.remedy]))] for finding in findings
    ]
    print_table(["part", "state", "details"], rows)
    sys.exit(int(any(finding.state == "broken" for finding in findings)))
