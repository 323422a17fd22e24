"""The fault run on a virtual clock, in one thread, so that a seed replays exactly.

The daemon, engine, stores and uplink are the real ones, as are the Modbus line and the reading of
MQTT messages. Time, sockets and the broker are played. It gives the daemon config files and blocks
of readings and looks at what is published and stored, and so knows nothing of the engine.
"""
