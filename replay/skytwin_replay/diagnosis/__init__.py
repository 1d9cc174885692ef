"""Why an episode failed."""

from collections.abc import Mapping

from skytwin_replay.episode import Episode
from skytwin_replay.rules import Rules
from skytwin_replay.stages import Progress
from skytwin_replay.verdict import Diagnosis, Finding
from skytwin_scene.sweep import Sweep


def diagnose(
    episode: Episode, progress: Progress | None, sweep: Sweep | None, rules: Rules
) -> Diagnosis:
    if sweep and sweep.contact:
        t_s, step = sweep.contact.t_s, episode.step_at(sweep.contact.t_s)
        return Diagnosis(
            "collision", "Hit the scene.", "policy", step, t_s, None, sweep.contact.centre_m, step
        )
    if episode.task.is_search:
        from skytwin_replay.diagnosis.search import diagnose_search

        return diagnose_search(episode, rules)
    if progress is None or progress.all_passed:
        return Diagnosis("none", "Nothing went wrong.")
    return Diagnosis("unknown", "Left its route.", "policy")


def official_caveats(
    success: bool | None,
    diagnosis: Diagnosis,
    metrics: Mapping[str, bool | float | None],
    official: Mapping[str, bool | float | None] | None,
) -> tuple[Finding, ...]:
    if official and official.get("sr") == 1 and success is False:
        return (Finding("official_misleads", "The official scorer counts this as a success."),)
    return ()
