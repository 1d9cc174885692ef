"""A stand-in as a node in plain rclpy, in a process of its own: `ros.spawn(serve, Psdk)`."""

import importlib
import select
import sys
import time

from tests.fakes.ros2.base import STEP_S


def serve(kind, namespace=None, **options):
    """Until a line comes on its input. It returns its record."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    stand_in = kind(**options)
    rclpy.init()
    node = rclpy.create_node(
        "stand_in", namespace=namespace or kind.NAMESPACE, start_parameter_services=False
    )
    publishers = _offer(node, stand_in)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    print("serving", flush=True)
    began_s = time.monotonic()
    while not select.select([sys.stdin], [], [], 0)[0]:
        heard = len(stand_in.record.arrivals)
        executor.spin_once(max(began_s + stand_in.now_s + 2 * STEP_S - time.monotonic(), 0))
        if len(stand_in.record.arrivals) > heard:
            continue  # All that has come is taken first, or old setpoints would pile up.
        while began_s + stand_in.now_s + STEP_S <= time.monotonic():
            stand_in.step()
        for name, fields in _without_backlog(stand_in):
            message = _filled(publishers[name].msg_type(), fields)
            if hasattr(message, "header"):
                message.header.stamp = node.get_clock().now().to_msg()
            publishers[name].publish(message)
        stand_in.outbox.clear()
    return stand_in.record


def finish(process):
    """Its record."""
    process.tell("")
    return process.result()


def _without_backlog(stand_in):
    """After a stall, to publish every reading that was missed would only prolong it."""
    latest = dict(stand_in.outbox)
    return [
        (name, fields)
        for name, fields in stand_in.outbox
        if fields is latest[name] or not stand_in.PUBLISHES[name][2]
    ]


def _offer(node, stand_in):
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

    qos = {
        "reliable": QoSProfile(depth=10),
        "latched": QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        "sensor": qos_profile_sensor_data,
    }

    def hearing(name):
        return lambda message: stand_in.take(name, message)

    def answering(name):
        return lambda request, response: _filled(response, stand_in.take(name, request))

    for name, (kind, profile) in stand_in.SUBSCRIBES.items():
        node.create_subscription(_type(kind), name, hearing(name), qos[profile])
    for name, kind in stand_in.SERVES.items():
        node.create_service(_type(kind), name, answering(name))
    return {
        name: node.create_publisher(_type(kind), name, qos[profile])
        for name, (kind, profile, _) in stand_in.PUBLISHES.items()
    }


def _type(name):
    module, _, short_name = name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), short_name)


def _filled(message, fields):
    for name, value in fields.items():
        if isinstance(value, dict):
            _filled(getattr(message, name), value)
        elif name == "values":
            kind = _type("rcl_interfaces/msg/ParameterValue")
            message.values = [_filled(kind(), one) for one in value]
        else:
            setattr(message, name, value)
    return message
