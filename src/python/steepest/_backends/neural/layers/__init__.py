"""The definition of each kind of layer: ``forward(call, x)`` in the module of that name.

A batch is (samples, features), (samples, height, width, channels), or for sequences (positions,
channels) with the samples end to end.
"""
