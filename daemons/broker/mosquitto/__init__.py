"""A shared pool's broker: Mosquitto, run by the master on files that are written here.

They are in DIR/broker, which root can write and Mosquitto's account can read. The password file is also the
record of which logins there are, and it holds no secret in the clear.
"""
