import pytest

from roost.daemons.broker.mosquitto.main import access_settings


def test_a_mosquitto_without_the_plugins_gets_the_options(tmp_path):
    assert access_settings(f"{tmp_path}/sbin/mosquitto") == "password_file passwords\nacl_file acl\n"


@pytest.mark.parametrize("folder", ["lib", "lib64", "lib/x86_64-linux-gnu"])
def test_a_mosquitto_with_the_plugins_gets_no_option_that_3_drops(tmp_path, folder):
    (plugins := tmp_path / folder).mkdir(parents=True)
    for name in ("password_file", "acl_file"):
        (plugins / f"mosquitto_{name}.so").touch()
    assert access_settings(f"{tmp_path}/sbin/mosquitto").splitlines() == [
        f"global_plugin {plugins}/mosquitto_password_file.so",
        "plugin_opt_password_file passwords",
        f"global_plugin {plugins}/mosquitto_acl_file.so",
        "plugin_opt_acl_file acl",
    ]
