"""Why a flight along a route failed, and its story."""
