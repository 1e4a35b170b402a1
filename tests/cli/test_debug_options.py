"""The debug options on a model, from the command line and the config file."""

from driver import floats, make_model, node

INPUTS = {"x": floats(-1, 4)}
MODEL = make_model([node("Sqrt", "x", "r", "root"), node("Neg", "r", "y", "flip")], INPUTS)


def launches(log):
    return [line for line in log.splitlines() if line.startswith("pellucid: info: launch ")]


def test_sync_mode_runs_a_model_node_by_node(cli):
    words = ["run", *cli.files(MODEL, INPUTS), "--debug", "op-log-level=info"]
    assert len(launches(cli(*words).stderr)) == 1
    first, second = launches(cli(*words, "--debug", "device-sync-mode").stderr)
    assert "Sqrt node root" in first
    assert "Neg node flip" in second


def test_sensible_blames_the_same_node(cli):
    plain = cli.check(MODEL, INPUTS, status=1)["faults"][0]
    sensible = cli.check(MODEL, INPUTS, "--debug", "sensible", status=1)["faults"][0]
    assert plain["node"] == "root"
    assert sensible | {"stack": None, "label": plain["label"]} == plain


def test_the_config_file_sends_the_logs_to_a_folder(cli):
    (cli.folder / "pellucid.toml").write_text('[debug]\nlog-level = "debug"\nlog-dir = "logs"\n')
    assert "pellucid: debug" not in cli("run", *cli.files(MODEL, INPUTS)).stderr
    (log,) = (cli.folder / "logs").iterdir()
    assert "the default device is reference" in log.read_text()
    assert "built a plan" in log.read_text()


def test_an_unwritable_folder_stops_the_command_before_it_reads_the_model(cli):
    (cli.folder / "file").touch()
    assert "--debug: log-dir: cannot write" in cli.error("run", "absent.onnx", "--debug", "log-dir=file/logs")


def test_a_config_file_with_no_key_in_its_header_is_an_error(cli):
    (cli.folder / "pellucid.toml").write_text("[\n")
    assert "pellucid.toml:1" in cli.error("config")


def test_an_accent_out_of_place_in_a_config_file_is_an_error(cli):
    (cli.folder / "pellucid.toml").write_text("[debug]\nnan-check é = true\n", encoding="utf-8")
    assert "pellucid.toml:2" in cli.error("config")


def test_a_config_file_may_be_dev_null_but_no_endless_device(cli):
    cli.environment["PELLUCID_CONFIG"] = "/dev/null"
    assert "nan-check" in cli("config").stdout
    cli.environment["PELLUCID_CONFIG"] = "/dev/zero"
    assert "is a device" in cli.error("config")
