import yaml

from farm.monitoring.stack_config import for_alertmanager

SITE = """
templates: [mail.tmpl]
time_intervals: [{name: day, time_intervals: [{times: [{start_time: 09:00, end_time: 17:00}]}]}]
receivers:
  - {name: chat, webhook_configs: [{url: "http://127.0.0.1:1/chat", max_alerts: 10}]}
"""


def test_a_sites_own_settings_survive_the_added_webhook(tmp_path):
    folder = tmp_path / "alertmanager"
    folder.mkdir()
    (folder / "alertmanager.yml").write_text(SITE)
    config = yaml.safe_load(for_alertmanager(tmp_path, "http://127.0.0.1:1/added"))
    assert config["templates"] == [str(folder / "mail.tmpl")]
    (times,) = config["time_intervals"][0]["time_intervals"][0]["times"]
    assert times == {"start_time": "09:00", "end_time": "17:00"}
    assert config["receivers"][0]["webhook_configs"] == [
        {"url": "http://127.0.0.1:1/chat", "max_alerts": 10},
        {"url": "http://127.0.0.1:1/added", "send_resolved": True},
    ]
