"""Writing what HUGE-Bench's and AerialDojo's own tools read."""
