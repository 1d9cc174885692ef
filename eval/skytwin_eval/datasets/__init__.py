"""Expert demonstrations as LeRobot datasets, laid out as HUGE-Bench's are."""
