"""Lists a store's runs by size, and trims or deletes those that nothing uses."""
