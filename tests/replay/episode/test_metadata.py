"""An episode's settings, read as a type."""

from dataclasses import fields
from pathlib import Path

import pytest

from skytwin import Stop
from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.config import FlightSpec
from skytwin_replay.episode.episode import Episode
from skytwin_replay.episode.metadata import Metadata, RecordedSpec
from tests.support.scenes.yard import flown, playing, wall_task, write_yard


def metadata_of(**settings):
    return Episode(Path("a.mcap"), wall_task(), settings=settings).metadata


def test_a_renamed_field_of_the_spec_does_not_go_unnoticed():
    assert {f.name for f in fields(RecordedSpec)} <= {f.name for f in fields(FlightSpec)}


def test_it_reads_what_a_flight_records(tmp_path):
    yard = write_yard(tmp_path / "yard")
    metadata = flown(tmp_path / "a.mcap", yard, wall_task(), playing([Stop()])).metadata
    assert (metadata.policy_name, metadata.vehicle_kind) == ("expert", "kinematic")
    assert metadata.mesh_digest == yard.mesh.digest
    assert metadata.mesh_size_m == pytest.approx(yard.mesh.bounds_m[1] - yard.mesh.bounds_m[0])


def test_a_benchmark_may_use_our_keys_for_other_things():
    assert metadata_of(spec="v2", fence="on", parent=3, aircraft="x500", seed=1) == Metadata()


def test_a_spec_with_unknown_keys_reads_and_nothing_is_assumed():
    metadata = metadata_of(spec={"vehicle": {"kind": "px4"}, "body_radius_m": 0.2, "later": 1})
    assert (metadata.vehicle_kind, metadata.policy_name) == ("px4", None)
    assert metadata.own_rules.body_radius_m == 0.2


def test_damaged_rules_are_refused_by_name():
    with pytest.raises(SkyTwinError, match=r"a\.mcap.*spec\.rules\.tolerance_m"):
        metadata_of(spec={"rules": {"tolerance_m": -1}})
