"""Reading the pages of a live site, for `admatch fetch`."""
