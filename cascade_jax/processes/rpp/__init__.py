"""The recurrent point process (RPP), in which an LSTM sets the intensity after each event.

`streams` holds the events, `inputs` turns them into batches, and `network` defines the likelihood.
`process.Rpp` is what other code uses: it trains the network, and reads or simulates streams.
"""
