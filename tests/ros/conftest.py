from tests.ros.network import ros

__all__ = ["ros"]
