"""From the impressions and clicks that a publisher has, or a saved model, to a click rate for any page and ad."""
