"""Saying why a topic or a service is silent, from what discovery has found."""

import difflib
from typing import Any


def why_silent(node: Any, name: str, type_name: str, silent_s: float) -> str:
    """Explain why nothing came on a topic. `node` is rclpy's, subscribed by `Node.subscribe`."""
    return (
        f"Nothing arrived on {name} ({type_name}; our QoS is best effort, volatile) "
        f"for {silent_s:g} s. {_found(node, name, type_name)}"
    )


def why_unanswered(node: Any, client: Any, waited_s: float) -> str:
    """Explain why a service gave no response."""
    name = node.resolve_service_name(client.srv_name)
    if client.service_is_ready():
        return f"The service {name} did not answer within {waited_s:g} s."
    others = {other for other, _ in node.get_service_names_and_types()} - {name}
    nearest = ", ".join(difflib.get_close_matches(name, others, 5, cutoff=0)) or "none"
    return f"No node offers the service {name}. The nearest that were found: {nearest}."


def _found(node: Any, name: str, type_name: str) -> str:
    publishers = node.get_publishers_info_by_topic(name)
    if not publishers:
        return f"No node publishes it. {_instead(node, name, type_name)}"
    listed = "; ".join(sorted({_described(publisher) for publisher in publishers}))
    if any(publisher.topic_type == type_name for publisher in publishers):
        return f"Its publishers connect, but have sent nothing: {listed}. See what they wait for."
    return f"It is published with another type: {listed}. The types must be the same."


def _described(publisher: Any) -> str:
    qos = publisher.qos_profile
    policies = f"{qos.reliability.name}, {qos.durability.name}".lower().replace("_", " ")
    return f"{_node_name(publisher)} ({publisher.topic_type}; {policies})"


def _instead(node: Any, name: str, type_name: str) -> str:
    ourselves = node.get_fully_qualified_name()
    published = {
        topic: types
        for topic, types in node.get_topic_names_and_types()
        if topic not in ("/rosout", "/parameter_events")
        and any(_node_name(p) != ourselves for p in node.get_publishers_info_by_topic(topic))
    }
    if not published:
        return (
            f"No other topic was found in domain {node.context.get_domain_id()}. "
            "Start the node, and check that ROS_DOMAIN_ID is the same for both."
        )
    alike = [topic for topic, types in published.items() if type_name in types]
    nearest = ", ".join(difflib.get_close_matches(name, alike or published, 5, cutoff=0))
    which = "Of that type" if alike else "Of other types"
    return f"{which}, these were found: {nearest}. Check the name and the namespace."


def _node_name(publisher: Any) -> str:
    return f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}"
