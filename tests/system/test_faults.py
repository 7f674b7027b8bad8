import pytest

from tests.system.faults import torment


@pytest.mark.usefixtures("start_mosquitto")
@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_kills_cuts_and_broker_restarts_lose_nothing_and_double_nothing(tmp_path, protocol):
    done = torment(tmp_path, kills=6, protocol=protocol)
    assert done["kills"] == 6 and done["broker restarts"] and done["segments"]
