from tests.hil.ros2.network import ros

__all__ = ["ros"]
