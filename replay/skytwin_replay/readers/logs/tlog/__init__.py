"""A ground station's telemetry log: MAVLink frames, each after 8 bytes of wall-clock time."""
