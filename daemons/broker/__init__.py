"""The pool's MQTT broker: amqtt, embedded, for a personal pool, and Mosquitto for a shared one."""
