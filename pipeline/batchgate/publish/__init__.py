"""From sealed files to what consumers see."""
