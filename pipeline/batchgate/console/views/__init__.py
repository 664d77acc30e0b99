"""What the pages and the API show, worked out once for both."""
