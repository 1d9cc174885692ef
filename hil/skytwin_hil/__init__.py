"""Making it happen: flights, policies and vehicles. Internal; import from `skytwin`."""
