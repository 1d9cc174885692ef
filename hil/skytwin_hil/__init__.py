"""Flying: tasks, flights, policies and vehicles. It is internal; import from `skytwin`."""
