"""The fault run on a virtual clock, in one thread, so that a seed replays exactly.

The daemon, engine, stores and uplink are the real ones, as are the Modbus line and the MQTT
driver. Time, sockets and the brokers are played. It gives the daemon config files and blocks
of readings and looks at what is published and stored, and so knows nothing of the engine.
"""
