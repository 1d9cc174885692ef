"""`skytwin doctor`."""

from typer import Exit

from skytwin.cli.options import aircraft


def doctor(
    px4: aircraft.Px4Option = None,
    ardupilot: aircraft.ArdupilotOption = None,
    connect: aircraft.ConnectOption = None,
    simulator: aircraft.SimulatorOption = False,
) -> None:
    """Check this installation, and say how to mend each problem.

    It checks the renderer, the optional packages, the ports, an autopilot's link and plugins. It
    never commands a real aircraft. Given a PX4 or ArduCopter SITL, it hovers that for a moment.

    Example: `skytwin doctor --px4 ~/PX4-Autopilot`
    """
    from skytwin.cli.doctor_checks import run_checks
    from skytwin.cli.output.console import MARKS, NOT_KNOWN, Page

    page, passed = Page(whole_lines=True), True
    for subject, result in run_checks({"px4": px4, "ardupilot": ardupilot}, connect, simulator):
        mark, style = NOT_KNOWN, "dim"
        if result.passed is not None:
            mark, style = MARKS[result.passed].plain, str(MARKS[result.passed].style)
        page.say(f"{mark} {subject:<10} {result.text}", style, hang=13)
        passed &= result.passed is not False
    raise Exit(0 if passed else 1)
