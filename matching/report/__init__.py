"""`report.html`. Each section is a module here that gives figures, and a template that words them."""
