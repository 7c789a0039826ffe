"""One way from data to a trained model, forecasts and scores, for every kind of data."""
