"""Stand-ins for mavros with a PX4 behind it, and for psdk_ros2 with a Matrice behind it.

They are not those programs: they have the names, types, QoS and quirks that their sources show,
and fly SkyTwin's quadrotor physics. `serving` runs one as a node over real DDS; `bench` runs one
with the whole pilot in the test's process, on a simulated clock.
"""
