"""The `jaxrec` command. Results go to standard output, and progress to standard error."""
