import pytest

from tests.system.faults import torment


@pytest.mark.usefixtures("start_mosquitto")
@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_no_fault_loses_or_doubles_anything(tmp_path, protocol):
    done = torment(tmp_path, kills=4, protocol=protocol, seed=len(protocol))
    assert all(
        done[each] for each in ("kills", "broker restarts", "freezes", "reloads", "clock steps", "segments", "events")
    )
