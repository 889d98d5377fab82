"""The presets. setup.cfg maps this directory into the package, so the wheel ships them."""
