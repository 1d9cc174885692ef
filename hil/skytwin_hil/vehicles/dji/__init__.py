"""A DJI Matrice through psdk_ros2 1.3.2. What only a bench can confirm is in docs/guides/dji.md."""
