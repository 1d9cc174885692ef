from tests.hil.vehicles.px4.conftest import path, yard

__all__ = ["path", "yard"]
