"""Tables and plots of runs, as one HTML file or as Markdown."""
