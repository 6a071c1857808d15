"""HTTP in front of trained runs, and the page that shows them."""
