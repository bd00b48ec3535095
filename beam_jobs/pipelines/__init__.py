"""One file for each group of commands: it checks the inputs on the launcher, and wires the transforms."""
