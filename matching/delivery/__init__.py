"""What is served: each ad's share of each page's views."""
