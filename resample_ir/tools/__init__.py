"""Libraries that judge, time and show a model. The command line only calls them."""
