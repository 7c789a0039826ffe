"""One way from data to a trained model, forecasts and scores.

    data -> examples at (age, horizon) -> model -> Distribution -> forecast, scores, pages

`experiment` trains, `forecasting` forecasts and `assessment` scores, each in the same way for every
kind of data. What differs between cascades and daily series is in `kinds`.
"""
