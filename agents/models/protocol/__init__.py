"""The wire formats of model servers: send a request, parse its stream.

It may import `providers`.
"""
