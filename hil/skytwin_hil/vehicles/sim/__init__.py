"""The built-in vehicles: `kinematic`, and a quadrotor with physics."""
