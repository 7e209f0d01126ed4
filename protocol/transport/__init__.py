"""How messages travel: framed on links, in sessions, through the MQTT broker."""
